"""What the reports of triage and tissue evaluations share."""

from collections.abc import Mapping, Sequence
from typing import Any

from endosift.report.document import Document, Estimate, Section, Table, with_interval

Metrics = Mapping[str, Any]


def evaluation_document(title: str, metrics: Metrics, sections: Sequence[Section]) -> Document:
    """Put the protocol, the amount of data and each method's main figure above the sections."""
    first = next(iter(metrics.values()))
    positive = f" The positive class is {first['positive']}." if first["positive"] else ""
    intervals = f", with 95% intervals from resampling {first['group_by']}s"
    if not with_interval(first, "balanced_accuracy").interval:
        intervals = f"; there are too few {first['group_by']}s for intervals"
    lead = f"{first['protocol']} Figures are in percent{intervals}. Repeats count once.{positive}"
    headlines: dict[str, object] = {
        f"balanced accuracy of {name}": with_interval(own, "balanced_accuracy")
        for name, own in metrics.items()
        if name == own.get("method", name)
    }
    headlines["frames tested"] = f"{first['n']:,}"
    return Document(title, lead, first["warnings"], headlines, sections)


def difference_table(metrics: Metrics) -> list[Table]:
    """Each method's paired difference from the first; nothing if there is only one."""
    baseline, *others = metrics
    rows = []
    for name in others:
        difference = metrics[name]["difference"]
        bounds = difference["interval"]
        is_clear = bounds and (bounds[0] > 0 or bounds[1] < 0)
        gain = Estimate.of(difference["balanced_accuracy"], bounds, sign="+")
        rows.append([name, gain, "yes" if is_clear else "no"])
    header = ["Method", "Balanced accuracy, points", "Interval excludes 0"]
    return [Table(f"Paired differences from {baseline}", header, rows)] if rows else []
