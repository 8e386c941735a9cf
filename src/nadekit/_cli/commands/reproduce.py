"""nadekit reproduce"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nadekit._cli.messages import say
from nadekit._studies.registry import STUDIES


def reproduce(
    study: Annotated[
        str | None, Argument(metavar="STUDY", help="The study to run. Without one, list them.")
    ] = None,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FOLDER", readable=False, help="Where results are kept."),
    ] = Path("results"),
    dataset: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A data set to use in place of the study's own. Repeatable."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Only check that the study runs, on a few rows.")
    ] = False,
    download: Annotated[
        bool, Option("--download/--no-download", help="Whether to fetch missing data sets.")
    ] = True,
) -> None:
    """Rerun one of the papers' experiments. A stopped run resumes where it left off."""
    if study is None:
        width = max(map(len, STUDIES))
        for name, entry in STUDIES.items():
            print(f"{name:{width}}  {entry.summary}")
        return

    from nadekit._studies.workspace import run_study

    report, folder = run_study(
        study, output, chosen=dataset or (), quick=quick, download=download, say=say
    )
    print(report, end="")
    say(f"The report, tables and figures are in {folder}.")
