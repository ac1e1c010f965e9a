"""nanocore itself, as an agent under test."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from nanocore.record import Files, Record
from nanocore.security.secrets import keep_secret
from nanocore.workbook.lab.inside.runtime import Parts, RuntimeDriver

if TYPE_CHECKING:
    from nanocore.audit.rules.case import Case


class Runtime:
    """For `audit` and `explore`. It takes the parts that `run` takes, to swap or add."""

    # There is no HTTP here, and no tool's time limit, which would end every hold.
    cannot_meet = ("stream.", "stalled", "broken_off", "closed_early", "hangs")

    def __init__(self, **parts: Unpack[Parts]) -> None:
        self._parts = parts

    def run(self, case: "Case") -> Record:
        keep_secret(case.key)  # As reading a config does.
        with tempfile.TemporaryDirectory(prefix="nanocore-", ignore_cleanup_errors=True) as folder:
            driver = RuntimeDriver(case.scenario, self._parts, Path(folder))
            try:
                driver.start()
                case.play(driver)
                return driver.recorder.record_with(Files(driver.read_disk()))
            finally:
                driver.stop()
