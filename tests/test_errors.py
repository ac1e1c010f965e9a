import pytest

from nanocore.errors import NanocoreError, require_extra


def test_a_missing_extra_is_one_line_that_names_what_to_install():
    with pytest.raises(NanocoreError) as caught:
        require_extra("serve", "nanocore serve", "json", "not_here")
    assert str(caught.value) == "nanocore serve needs the extra 'serve'. Run: pip install not_here"
