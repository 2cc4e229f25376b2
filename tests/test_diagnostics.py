from resample_kit.diagnostics import Diagnostic, merge_batch_diagnostics


def test_batch_diagnostics_are_merged_by_code_and_column():
    first = Diagnostic("invalid-values", "Column 'x1' has 3 invalid values.", "x1")
    later = Diagnostic("invalid-values", "Column 'x1' has 1,200 invalid values.", "x1")
    other = Diagnostic("invalid-values", "Column 'x2' has 3 invalid values.", "x2")
    messages = list(map(str, merge_batch_diagnostics([first, other, later, other])))
    assert messages == [f"{first} Later rows have further cases.", str(other)]
