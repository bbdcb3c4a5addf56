import pytest

from kernvet.frontends.table import FRONT_ENDS, imported
from kernvet.spec.declare import KEYWORDS, REQUIRED
from kernvet.spec.kernel import Language


@pytest.mark.parametrize("language", Language)
def test_a_language_has_a_declaration_and_a_row_whose_functions_exist(language):
    assert set(REQUIRED[language]) <= KEYWORDS[language]
    row = FRONT_ENDS[language]
    for function in (row.load, *filter(None, (row.configured, row.cases, row.as_reference))):
        assert callable(imported(function))
