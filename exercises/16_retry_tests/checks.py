import versions

from nanocore.workbook import lab
from nanocore.workbook.course.kit import Suite, points


def suite_of(answer):
    return Suite(answer, "chat", versions.reference, run=lab.simulate)


@points(2)
def test_your_tests_accept_right_code(answer):
    """Your tests pass on any version that keeps the contract, but not on one that never retries."""
    suite = suite_of(answer)
    suite.must_pass(what="nanocore's own version")
    suite.must_pass(versions.rewritten, "a version that keeps the contract in a different way")
    suite.must_catch(versions.never_retries, "a version that never retries (rule 2)")


@points(2)
def test_giving_up_too_soon_is_caught(answer):
    """Rule 2: your tests notice when any kind of transient error is not retried."""
    suite = suite_of(answer)
    for what, when in {
        "a broken connection": lambda status: status is None,
        "status 408": lambda status: status == 408,
        "status 409": lambda status: status == 409,
        "status 429": lambda status: status == 429,
        "status 500 itself": lambda status: status == 500,
        "a status above 500": lambda status: (status or 0) > 500,
    }.items():
        suite.must_catch(versions.giving_up_on(when), f"a version that does not retry {what}")


@points(2)
def test_hopeless_retries_are_caught(answer):
    """Rules 3 and 4: your tests notice when a permanent error is retried."""
    suite = suite_of(answer)
    suite.must_catch(versions.retries_any_status, "a version that retries every status")
    suite.must_catch(versions.reads_the_message, "a version that finds '500' in the message")
    suite.must_catch(
        versions.ignores_the_code, "a version that looks at the status but not the code"
    )


@points(2)
def test_a_wrong_ending_is_caught(answer):
    """Rule 5: your tests notice when the attempts do not end as they should."""
    suite = suite_of(answer)
    suite.must_catch(versions.retries_twice_over, "a version with two layers that both retry")
    suite.must_catch(versions.raises_the_first_error, "a version that raises the first error")
    suite.must_catch(versions.waits_before_giving_up, "a version that waits after the last attempt")


@points(2)
def test_wrong_waits_are_caught(answer):
    """Rules 6 and 7: your tests notice when a wait is too short or too long."""
    suite = suite_of(answer)
    suite.must_catch(versions.never_backs_off, "a version whose waits do not grow")
    suite.must_catch(versions.ignores_retry_after, "a version that ignores retry_after")
    suite.must_catch(versions.waits_without_limit, "a version that will wait for over 60 seconds")


@points(2)
def test_mishandled_streams_are_caught(answer):
    """Rule 8: your tests notice when text or reasoning has the wrong effect on retries."""
    suite, mistaking = suite_of(answer), versions.mistaking_deltas_for
    suite.must_catch(mistaking("reasoning"), "a version that retries after text was shown")
    suite.must_catch(mistaking("text"), "a version that gives up after only reasoning was sent")


@points(1)
def test_ignored_cancellation_is_caught(answer):
    """Rule 9: your tests notice when attempts go on after a cancellation."""
    what = "a version that raises CancelledError, but goes on retrying in the background"
    suite_of(answer).must_catch(versions.outlives_its_caller, what)
