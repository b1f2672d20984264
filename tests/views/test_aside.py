"""Jobs that a copy of the process does."""

import os
from functools import partial

import pytest

from beamloop.hil.views.report.aside import aside

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def sign(path):
    path.write_text(str(os.getpid()))


def test_every_job_has_been_done_by_another_process_when_the_block_ends(tmp_path):
    with aside() as do:
        for name in "abcde":
            do(partial(sign, tmp_path / name))
    assert len({path.read_text() for path in tmp_path.iterdir()} - {str(os.getpid())}) == 5


def test_a_job_that_fails_raises_its_own_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), aside() as do:
        do(partial(sign, tmp_path / "absent" / "a"))
