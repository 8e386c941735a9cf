"""The report, as `report` and `synthesize --report` write it. Import this inside a command."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nadekit._atomic import check_writable, replacing
from nadekit._cli.progress import working
from nadekit._cli.tables import refuse_overwriting
from nadekit._errors import InputError, listing
from nadekit._estimators.internal import schema_of
from nadekit._typing import TableLike

if TYPE_CHECKING:
    from nadekit._report import OddRow


def check_page_output(output: Path, *inputs: str | Path | None, flag: str = "-o") -> None:
    refuse_overwriting(output, *inputs, flag=flag)
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{flag} {output} is no name for a web page. Use one such as report.html.")
    check_writable(output)


def write_report(
    output: Path,
    model: Any,
    train: TableLike,
    test: TableLike | None,
    synthetic: TableLike,
    *,
    title: str,
    summary: Sequence[str],
    odd_rows: Sequence["OddRow"] = (),
    seed: int | None,
    visible: bool = True,
) -> list[str]:
    """Returns the verdict, as lines for the terminal."""
    from nadekit._report import faults, headline, render
    from nadekit._tasks.evidence.evaluation import Evidence

    schema = schema_of(model)
    # What ties pixels or other bits together is no rule that anyone means to keep.
    rules = getattr(model, "rules_", [] if schema.is_binary else None)
    roles = getattr(model, "roles_", {})
    with working("Comparing the samples with real rows", visible):
        evidence = Evidence.of(
            schema, train, test, synthetic, rules=rules, roles=roles, seed=seed or 0
        )
        page = render(model, evidence, title=title, summary=summary, odd_rows=odd_rows, seed=seed)
    with replacing(output) as scratch:
        scratch.write_text(page, encoding="utf-8")
    lines = [f"  {it}{f': {listing(names)}' if names else ''}." for it, names in faults(evidence)]
    return [headline(evidence), *lines]
