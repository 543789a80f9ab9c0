import numpy as np
import scipy.stats
import xarray as xr

from experiments.report import Report, mean_and_spread, paired_intervals, stack
from jaxssl import datasets, plots

A, B = np.array([0.1, 0.2, 0.3]), np.array([0.2, 0.25, 0.5])
DRAWS = {"b_1": xr.DataArray(B, dims="split"), "a": xr.DataArray(A, dims="split")}
ERRORS = stack({"set": stack(DRAWS, "method")}, "dataset").rename("error")


def test_tables_hold_the_mean_the_spread_and_the_paired_interval():
    assert mean_and_spread(ERRORS).loc["a", "set"] == "20.0 (10.0)"
    low, high = scipy.stats.ttest_rel(100 * B, 100 * A).confidence_interval()
    assert paired_intervals(ERRORS, "a").loc["b_1", "set"] == f"+11.7 [{low:+.1f}, {high:+.1f}]"


def test_a_report_writes_each_format_and_is_done(tmp_path):
    report = Report("target", tmp_path)
    report.raw("errors", ERRORS)
    report.table("errors", mean_and_spread(ERRORS), "Error (%).")
    report.figure("bars", plots.method_comparison(ERRORS).figure)
    report.finish()
    folder = tmp_path / "target"
    assert {"errors.raw.csv", "bars.png", "done"} <= {path.name for path in folder.iterdir()}
    assert "| method | set |\n| --- | --- |\n| b_1 | 31.7 (16.1) |" in (folder / "errors.md").read_text()
    assert r"b\_1 & 31.7 (16.1)" in (folder / "errors.tex").read_text()


def test_a_missing_data_set_is_named_and_leaves_the_target_to_run_again(tmp_path):
    def load(name):
        if name == "far":
            raise datasets.DatasetUnavailableError("No network.")
        return 1

    Report("target", tmp_path).finish()
    report = Report("target", tmp_path)
    assert list(report.datasets(["far", "near"], load)) == [("near", 1)]
    report.finish()
    assert "far. No network." in (tmp_path / "target" / "report.md").read_text()
    assert not (tmp_path / "target" / "done").exists()
