"""The hangs that ``make test-gpu`` has recorded keep their verdicts."""

import pytest

from tests.integration.nccl import recordings

ARCHIVES = sorted(recordings.FOLDER.glob("*.zip"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.stem)
def test_each_session_and_its_dumps_give_the_right_verdict(archive, tmp_path):
    cases = recordings.unpack(archive, tmp_path)
    assert cases
    for case in cases:
        right = recordings.right_verdict(case)
        assert recordings.live_verdicts(case, {"stall_s": 8}) == right, case.name
        assert recordings.dump_verdicts(case) == right, case.name
