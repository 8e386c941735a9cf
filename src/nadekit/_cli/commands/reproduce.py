"""nadekit reproduce"""

from pathlib import Path

from typer import Argument, Option

from nadekit._cli.messages import say
from nadekit._studies.registry import STUDIES


def reproduce(
    study: str | None = Argument(
        None, metavar="STUDY", help="The study to run. Without one, list them."
    ),
    output: Path = Option(
        Path("results"),
        "--output",
        "-o",
        metavar="FOLDER",
        readable=False,
        help="Where results are kept.",
    ),
    dataset: list[str] | None = Option(
        None, metavar="NAME", help="A data set to use in place of the study's own. Repeatable."
    ),
    quick: bool = Option(False, "--quick", help="Only check that the study runs, on a few rows."),
    download: bool = Option(
        True, "--download/--no-download", help="Whether to fetch missing data sets."
    ),
) -> None:
    """Rerun one of the papers' experiments. A stopped run resumes where it left off."""
    if study is None:
        width = max(map(len, STUDIES))
        for name, entry in STUDIES.items():
            print(f"{name:{width}}  {entry.summary}")
        return

    from nadekit._cli.progress import working
    from nadekit._studies.workspace import run_study

    with working("Running"):
        report, folder = run_study(
            study, output, chosen=dataset or (), quick=quick, download=download, say=say
        )
    print(report, end="")
    say(f"The report, tables and figures are in {folder}.")
