from tests.report.records import make_comparison_result
from tests.report.rendering import assert_has_conclusions, get_line, parse_html


def test_model_table(render):
    result = make_comparison_result()
    document = render(result)
    assert document.get_table("Model", "LRMSE", "Extreme", "Saving, program") == [
        ["Log-normal", "failed", "-", "-"],
        ["Gamma", "0.25", "10%", "$100 ($50 to $150)"],
        ["Two-part model", "0.50", "20%", "$200 ($100 to $300)"],
        ["Robust", "-", "-", "$300 ($150 to $450)"],
    ]
    assert_has_conclusions(document, result)


def test_ratio_table():
    document = parse_html(make_comparison_result()._repr_html_())
    assert document.get_table("Arm", "Time", "Gamma", "Two-part model") == [
        ["control", "0", "1.00", "2.00"],
        ["control", "1", "2.00", "3.00"],
        ["program", "0", "2.00", "4.00"],
        ["program", "1", "3.00", "5.00"],
    ]


def test_plots_hold_the_estimates():
    ratio_axes, difference_axes = make_comparison_result().plot().axes
    assert get_line(ratio_axes, "Gamma").tolist() == [[0, 1.5], [1, 2.5]]
    for label, saving in (("Gamma", 100), ("Two-part model", 200), ("Robust", 300)):
        assert get_line(difference_axes, label).tolist() == [[0, saving], [1, saving]]
