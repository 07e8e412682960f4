from dataclasses import replace

from carecurve.report.blocks import ReportTable
from carecurve.report.renderers.layout import group_rows, lay_out_chapter
from carecurve.report.views.registry import create_view


def test_rows_are_grouped_only_by_a_label_that_repeats():
    rows = [["a", "1", "x"], ["a", "2", "y"], ["b", "1", "z"], ["b", "2", "w"]]
    table = ReportTable(["Arm", "Time", "Value"], rows, label_column_count=2)
    assert group_rows(table) == [("a", [["1", "x"], ["2", "y"]]), ("b", [["1", "z"], ["2", "w"]])]
    assert group_rows(replace(table, rows=rows[1:3])) == [(None, rows[1:3])]


def test_first_page_of_many_comparisons_has_only_headlines(saved_costs):
    for count, has_figures in ((4, True), (5, False)):
        view = create_view(replace(saved_costs, verdicts=saved_costs.verdicts * count))
        cards = lay_out_chapter("Costs", "costs", view, []).first_page.cards
        assert [bool(card.figures) for card in cards] == [has_figures] * count
