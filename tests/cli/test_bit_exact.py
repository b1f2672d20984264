import hashlib

import pytest

GOLDEN = {"random": "c30e9dfb7170c86e", "sweep": "39c5ca8eea16017e"}
PLAIN_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "NPY_DISABLE_CPU_FEATURES": "AVX F16C FMA3 AVX2 AVX512F AVX512CD AVX512_SKX AVX512_CLX "
    "AVX512_CNL AVX512_ICL",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
    "OPENBLAS_CORETYPE": "Nehalem",
}


@pytest.fixture
def samples_digest(beamloop, tmp_path_factory):
    def run(agent, *options, slots=500, seed=1, env=None):
        out = tmp_path_factory.mktemp("run")
        arguments = "--agent", agent, "--slots", slots, "--seed", seed, "--out", out
        beamloop("run", "street", *arguments, *options, env=env)
        recordings = sorted(out.glob("*.sigmf-data"))
        assert len(recordings) == 4
        return hashlib.sha256(b"".join(path.read_bytes() for path in recordings)).hexdigest()[:16]

    return run


def test_both_transports_give_the_same_samples(samples_digest):
    assert samples_digest("tracker") == samples_digest("tracker", "--transport", "direct")


@pytest.mark.parametrize(("agent", "slots"), [("random", 500), ("sweep", 40)])
@pytest.mark.parametrize("env", [None, PLAIN_CPU], ids=["native", "plain"])
def test_samples_are_the_same_on_any_cpu(agent, slots, env, samples_digest):
    assert samples_digest(agent, slots=slots, env=env) == GOLDEN[agent]


def test_another_seed_gives_other_samples(samples_digest):
    assert samples_digest("random", "--transport", "direct", seed=2) != GOLDEN["random"]
