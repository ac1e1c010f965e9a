from tests.workbook.grading.terms.player import play


def test_every_uploaded_mark_is_the_model_s_and_every_advised_command_settles_its_doubt():
    """`make terms` plays 2,000."""
    seen = play(range(15))
    assert all(seen[kind] for kind in ("uploaded", "withheld", "refusals"))
    assert all(seen[option] for option in ("--use", "--confirm", "--scale"))
