"""Devices and cores. GPUs that fail are fakes; the last two tests need a real one."""

import shutil
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
import torch

import rpdlc
from rpdlc.adapters.onnx import cuda_session, runtime
from rpdlc.adapters.onnx.sessions import onnxruntime
from rpdlc.adapters.torch import cuda_graph, trainer
from rpdlc.domain.compute import cores
from rpdlc.domain.compute.parallel import get_thread_count
from rpdlc.domain.config import PAPER_NETWORK
from rpdlc.domain.ports import TrainingResult
from rpdlc.services.recipes.paper import PaperRecipe
from tests.stores import FORMAT_1_REGISTRY
from tests.training import build_local_recipe, train_recipe

PAIRS = FORMAT_1_REGISTRY / "scores.csv"
CUDA = "CUDAExecutionProvider"
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")


@pytest.fixture
def gpu(monkeypatch):
    """onnxruntime with a GPU that works on the CPU, until a test gives it a `fault`."""
    gpu = SimpleNamespace(fault=None, run_count=0, session_count=0, batch_sizes={}, speedup=100)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **_):
            super().__init__(model, options, providers[-1:])
            self.on_gpu = CUDA in providers[0] and gpu.fault != "no libraries"
            gpu.session_count += self.on_gpu
            if self.on_gpu and gpu.fault == "no session":
                raise RuntimeError("CUDA failure 100")

        def get_providers(self):
            return [CUDA] * self.on_gpu + super().get_providers()

        def run(self, *arguments):
            gpu.run_count += self.on_gpu
            if self.on_gpu:
                gpu.batch_sizes.setdefault(self, set()).add(len(next(iter(arguments[1].values()))))
            if self.on_gpu and gpu.fault == "no cuDNN":
                raise RuntimeError("libcudnn.so.9 cannot be opened\nat the first Conv")
            is_wrong = self.on_gpu and gpu.fault == "wrong numbers"
            return [values + is_wrong for values in super().run(*arguments)]

    class CudaSession(cuda_session.CudaSession):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.speedup = gpu.speedup

    def preload_dlls():
        if gpu.fault == "no libraries":
            print("Failed to load libcurand.so.10: cannot open shared object file")

    for module in (runtime, cuda_session):
        monkeypatch.setattr(module, "has_cuda_driver", lambda: True)
    monkeypatch.setattr(runtime, "CudaSession", CudaSession)
    monkeypatch.setattr(runtime, "CPU_SECONDS_BEFORE_CUDA", 0)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    return gpu


def load_on_device(device):
    return rpdlc.load_model("v1", registry=FORMAT_1_REGISTRY, device=device)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_gpu_that_passes_its_trial_run_is_used(gpu, device):
    model = load_on_device(device)
    model.score(PAIRS)
    run_count = gpu.run_count
    model.score(PAIRS)
    assert gpu.run_count > run_count
    assert model.describe_device() == "on the GPU"


def test_each_cuda_session_sees_one_batch_size(gpu):
    cuda, cpu = load_on_device("cuda"), load_on_device("cpu")
    ids = cuda.graph.ids.text.to_pylist()
    for pair_count in (1, 77, 2049, 80_000):
        pairs = np.random.default_rng(0).choice(ids, (pair_count, 2)).tolist()
        np.testing.assert_allclose(cuda.score(pairs), cpu.score(pairs), atol=1e-6)
    cuda.recommend()
    assert {tuple(sizes) for sizes in gpu.batch_sizes.values()} == {(2**11,), (2**15,)}


def test_auto_does_not_start_cuda_for_a_small_job(cli, gpu, monkeypatch):
    monkeypatch.setattr(runtime, "CPU_SECONDS_BEFORE_CUDA", 1000)
    shutil.copytree(FORMAT_1_REGISTRY, "registry")
    for command in ("score registry/scores.csv", "recommend --node 0"):
        assert (
            "on the CPU (the GPU was not used: the job is too small" in cli(*command.split()).stderr
        )
    assert gpu.session_count == 0


def test_auto_stays_on_the_cpu_if_that_is_faster(gpu):
    gpu.speedup, model = 0.5, load_on_device("auto")
    model.score(PAIRS)
    assert "the CPU was faster" in model.describe_device()


def test_missing_cuda_library_is_named(gpu):
    gpu.fault, model = "no libraries", load_on_device("auto")
    model.score(PAIRS)
    assert "libcurand.so.10" in model.describe_device()


@pytest.mark.parametrize("fault", ["no libraries", "no session", "no cuDNN", "wrong numbers"])
def test_gpu_that_fails_its_trial_run_is_skipped_or_rejected(gpu, fault):
    gpu.fault = fault
    np.testing.assert_array_equal(
        load_on_device("auto").score(PAIRS), load_on_device("cpu").score(PAIRS)
    )
    with pytest.raises(rpdlc.InputError, match=r"^onnxruntime cannot use CUDA.*`device='cpu'`"):
        load_on_device("cuda")


def test_gpu_failure_during_scoring_falls_back_to_the_cpu(gpu):
    auto_model, cuda_model = load_on_device("auto"), load_on_device("cuda")
    expected, _ = auto_model.score(PAIRS), cuda_model.score(PAIRS)
    gpu.fault = "no cuDNN"
    np.testing.assert_allclose(auto_model.score(PAIRS), expected, atol=1e-6)
    assert "libcudnn" in auto_model.describe_device()
    with pytest.raises(rpdlc.InputError, match="libcudnn"):
        cuda_model.score(PAIRS)


@pytest.mark.parametrize(
    "command",
    [
        "score registry/scores.csv",
        "recommend --node 0",
        "explain 0 1",
        "export --network -o n.onnx",
    ],
)
def test_device_option_reaches_scoring(cli, gpu, command):
    shutil.copytree(FORMAT_1_REGISTRY, "registry")
    assert (cli(*command.split(), "--device", "cpu").status, gpu.session_count) == (0, 0)
    gpu.fault = "no cuDNN"
    assert "use --device cpu" in cli(*command.split(), "--device", "cuda").error


def test_unknown_device_is_rejected():
    with pytest.raises(rpdlc.InputError, match="`device` must be"):
        load_on_device("gpu")


LONG_TASK = [(PAPER_NETWORK, range(1000))]
SHORT_TASK = [(attrs.evolve(PAPER_NETWORK, max_steps=200), range(1000))]


@pytest.fixture
def torch_gpu(monkeypatch):
    """A driver, and a training function that only reports its device or raises `error`."""
    gpu = SimpleNamespace(error=None)

    def train_networks(tasks, seed, device, progress):
        if device == "cuda" and gpu.error:
            raise gpu.error
        return [TrainingResult(b"", (), device, {})]

    monkeypatch.setattr(trainer, "has_cuda_driver", lambda: True)
    monkeypatch.setattr(trainer, "train_networks", train_networks)
    return gpu


@without_gpu
def test_gpu_that_torch_counts_but_cannot_use_is_skipped_or_refused(torch_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    [result] = trainer.TorchTrainer("auto").fit(LONG_TASK, 0, None)
    assert result.device == "cpu"
    assert "torch cannot use CUDA" in result.settings["gpu_skipped_because"]
    with pytest.raises(rpdlc.InputError, match="torch cannot use CUDA"):
        trainer.TorchTrainer("cuda")


def test_auto_starts_cuda_only_for_a_long_training(torch_gpu, monkeypatch):
    trials = []
    monkeypatch.setattr(trainer, "run_cuda_trial", lambda: trials.append(1))
    [result] = trainer.TorchTrainer("auto").fit(SHORT_TASK, 0, None)
    assert (result.device, trials) == ("cpu", [])
    assert "too small" in result.settings["gpu_skipped_because"]
    assert trainer.TorchTrainer("auto").fit(LONG_TASK, 0, None)[0].device == "cuda"
    assert trainer.TorchTrainer("cuda").fit(SHORT_TASK, 0, None)[0].device == "cuda"


def test_gpu_failure_during_training_falls_back_to_the_cpu(torch_gpu, monkeypatch):
    monkeypatch.setattr(trainer, "run_cuda_trial", lambda: None)
    torch_gpu.error = torch.OutOfMemoryError("out of memory")
    assert trainer.TorchTrainer("auto").fit(LONG_TASK, 0, None)[0].device == "cpu"
    with pytest.raises(rpdlc.InputError, match="out of memory"):
        trainer.TorchTrainer("cuda").fit(LONG_TASK, 0, None)


@pytest.mark.parametrize("fault", [None, "frozen counter", "capture fails"])
def test_captured_step_is_used_only_if_it_equals_an_eager_step(monkeypatch, fault):
    counter, weights = torch.zeros(1), torch.ones(3)

    def eager_step():
        counter.add_(1)
        weights.add_(counter)

    def replay():
        counter.add_(1)
        weights.add_(1 if fault == "frozen counter" else counter)

    def record_graph(step):
        if fault == "capture fails":
            step()
            raise RuntimeError("operation not permitted when stream is capturing")
        return replay

    monkeypatch.setattr(cuda_graph, "_record_graph", record_graph)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda: None)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda _: None)
    step = cuda_graph.capture_step(eager_step, [counter, weights])
    assert step is (eager_step if fault else replay)
    assert (counter.tolist(), weights.tolist()) == ([0], [1, 1, 1])


@pytest.mark.parametrize("architecture", ["local", "paper"])
def test_callers_torch_settings_do_not_change_the_model(tmp_path, architecture):
    recipe = build_local_recipe()
    if architecture == "paper":
        recipe = PaperRecipe(network=attrs.evolve(PAPER_NETWORK, max_steps=32))
    expected = train_recipe("lesmis", recipe, tmp_path).files()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            assert train_recipe("lesmis", recipe, tmp_path).files() == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_cpu_training_does_not_initialize_cuda_or_change_generators(gpu, monkeypatch, tmp_path):
    calls, state = [], torch.get_rng_state()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # counted, yet out of reach
    for name in ("manual_seed", "manual_seed_all", "get_rng_state", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: calls.append(name))
    model = rpdlc.train("lesmis", registry=tmp_path, device="cpu")
    assert model.score([("Cosette", "Fantine")]) > 0
    assert (calls, gpu.session_count, torch.cuda.is_available()) == ([], 0, True)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/host/name", {"cpu/cpu.cfs_quota_us": "50000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1"}, 64),
        ("", {}, 64),
    ],
)
def test_thread_count_respects_cgroup_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {"self": membership, "cpu/cpu.cfs_period_us": "100000", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "self")
    monkeypatch.setattr(cores, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("RPDLC_THREADS", raising=False)
    assert get_thread_count() == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_real_gpu_trains_with_captured_steps_as_the_cpu_does(tmp_path, people, model, caplog):
    state = torch.cuda.get_rng_state()
    with caplog.at_level("INFO", "rpdlc"):
        trained = rpdlc.train(people, registry=tmp_path, device="cuda").manifest
        rpdlc.train(people, registry=tmp_path, device="cuda", recipe="paper")
    assert trained.device == "cuda"
    assert "without a CUDA graph" not in caplog.text
    assert torch.equal(torch.cuda.get_rng_state(), state)
    # The two devices round differently, so their networks are similar and not identical.
    cpu_auc = model.manifest.results["local"].auc
    assert trained.results["local"].auc == pytest.approx(cpu_auc, abs=0.03)


@pytest.mark.skipif(
    not (torch.cuda.is_available() and CUDA in onnxruntime.get_available_providers()),
    reason="there is no CUDA device, or onnxruntime is a CPU build",
)
def test_real_gpu_scores_as_the_cpu_does(registry):
    pairs = [(f"p{a}", f"p{b}") for a in range(40) for b in range(100)]
    cuda, cpu = (rpdlc.load_model("v1", registry=registry, device=d) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(cuda.score(pairs), cpu.score(pairs), atol=1e-4)
