import pytest

from nanocore.errors import NanocoreError, require_extra, require_version


def test_a_missing_extra_is_one_line_that_names_what_to_install():
    with pytest.raises(NanocoreError) as caught:
        require_extra("serve", "nanocore serve", "json", "not_here")
    assert str(caught.value) == "nanocore serve needs the extra 'serve'. Run: pip install not_here"


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (3, "version 3, from a newer nanocore. This one reads version 2. Upgrade"),
        ("1", "has '1' as its format version. It must be a whole number without quotes"),
        *((odd, "must be a whole number") for odd in (None, 0, 1.5, [1])),
    ],
)
def test_a_version_that_cannot_be_read_is_refused_with_the_cause(found, cause):
    for known in (1, 2):
        require_version(known, 2, "file")
    with pytest.raises(NanocoreError, match=cause):
        require_version(found, 2, "file")
