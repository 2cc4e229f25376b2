"""Searches on a real Dask cluster on the loopback interface."""

import pickle
import socket
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

from resample_kit import InputError, SamplerSearchCV
from resample_kit.executors import cluster as cluster_module

distributed = pytest.importorskip("distributed")


def start_cluster(**options):
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    scheduler_options = {"dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        host="127.0.0.1", dashboard_address=None, scheduler_kwargs=scheduler_options, **options
    )


def start_threaded_cluster():
    """Return a cluster inside this process, which starts without importing anything."""
    return start_cluster(n_workers=1, threads_per_worker=3, processes=False, protocol="tcp")


@pytest.fixture(scope="module")
def crash_trigger_path(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster") / "crash-trigger"


@pytest.fixture(scope="module")
def client(crash_trigger_path):
    """A client of two worker processes, each of which is restarted if it dies."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)  # so that workers import `faulty_samplers`
        patch.setenv("CRASH_TRIGGER_PATH", str(crash_trigger_path))
        with (
            start_cluster(n_workers=2, threads_per_worker=1) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client


@pytest.fixture
def training_data(data_path):
    X = pd.read_csv(data_path)
    return X, X.pop("label")


def wait_for_workers(client):
    client.wait_for_workers(2, timeout=120)
    return set(client.nthreads())


def test_worker_crash_gives_local_result(run, second_run, client, crash_trigger_path):
    options = {"sampler": ["gi-smote", "faulty_samplers:CrashOnceSampler"]}
    second_run.tune(**options)
    initial_workers = wait_for_workers(client)
    crash_trigger_path.touch()
    run.tune(scheduler=client.scheduler.address, **options)
    assert len(initial_workers - wait_for_workers(client)) == 1
    assert run.read_exports() == second_run.read_exports()


def test_timed_out_trial_releases_its_worker(run, client):
    """Two hanging samplers would otherwise block the other trials and the final fit."""
    wait_for_workers(client)
    # Imports must not count towards the timeout.
    client.run(exec, "import resample_kit.search_cv.estimator, faulty_samplers")
    samplers = ["smote", "faulty_samplers:HangingSampler", "faulty_samplers:SecondHangingSampler"]
    exit_code, output = run.launch(sampler=samplers, timeout=6, scheduler=client.scheduler.address)
    assert exit_code == 0, output
    assert run.read_exports()["result"]["sampler"]["name"] == "smote"


def test_permanent_worker_loss_gives_local_result(training_data, client):
    def kill_node(step, done, total):
        if (step, done) == ("Searching samplers", 6):
            client.cluster.sync(node.kill)

    X, y = training_data
    node = client.cluster.workers[0]
    initial_workers = wait_for_workers(client)
    search = SamplerSearchCV("knn", ["gi-smote", "smote"], n_trials=24, cv=3, n_jobs=1)
    expected = search.fit(X, y).result_, search.predict_proba(X).tolist()
    search.set_params(scheduler=client).fit(X, y, progress=kill_node)
    assert len(initial_workers - set(client.nthreads())) == 1
    assert (search.result_, search.predict_proba(X).tolist()) == expected
    assert client.submit(abs, -1).result() == 1, "the user's client must stay open"
    client.cluster.sync(node.instantiate)


def test_multithreaded_workers_give_local_result(run, reference_run):
    with start_threaded_cluster() as cluster:
        run.tune(scheduler=cluster.scheduler_address)
    assert run.read_exports() == reference_run.read_exports()


def test_cancelled_job_releases_its_slot_and_plugin_is_unregistered():
    def wait_for_release(state):
        distributed.Event("started").set()
        distributed.Event("released").wait(60)

    with (
        start_cluster(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        initial_plugins = set(cluster.workers[0].plugins)
        executor = cluster_module.DaskExecutor(-1, client)
        executor.submit("blocked", wait_for_release)
        assert distributed.Event("started").wait(30)
        executor.submit("next", abs)
        executor.cancel("blocked")
        assert executor.collect_results(timeout=None) == {"next": 1}
        executor.cancel_all()
        assert set(cluster.workers[0].plugins) == initial_plugins
        distributed.Event("released").set()


def test_adaptive_cluster_without_initial_workers_gives_local_result(training_data):
    search = SamplerSearchCV("auto", ["smote"], n_trials=4, cv=3, n_jobs=1)
    expected = search.fit(*training_data).result_
    options = {"n_workers": 0, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with start_cluster(**options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        search = clone(search.set_params(scheduler=cluster))
        assert search.fit(*training_data).result_ == expected
        assert pickle.loads(pickle.dumps(search)).scheduler == cluster.scheduler_address


@pytest.mark.parametrize("scheduler", ["", 8786, object()])
def test_invalid_scheduler_is_rejected(training_data, scheduler):
    with pytest.raises(InputError, match="must be a Dask client, cluster or address"):
        SamplerSearchCV("knn", scheduler=scheduler).fit(*training_data)


def test_search_resumes_locally_after_cluster_loss(training_data, tmp_path):
    def close_cluster(step, done, total):
        if (step, done) == ("Searching samplers", 4):
            cluster.close()

    search = SamplerSearchCV("knn", ["gi-smote"], n_trials=20, cv=3, n_jobs=1)
    expected = search.fit(*training_data, run_dir=tmp_path / "local", report=False).result_
    with start_threaded_cluster() as cluster:
        search.set_params(scheduler=cluster.scheduler_address)
        with pytest.raises(ConnectionError, match="connection to the Dask cluster is lost"):
            search.fit(*training_data, run_dir=tmp_path, progress=close_cluster)
    search.set_params(scheduler=None).fit(*training_data, run_dir=tmp_path, report=False)
    assert search.result_ == expected


def test_cluster_without_workers_is_reported(training_data, monkeypatch):
    monkeypatch.setattr(cluster_module, "WORKER_TIMEOUT_SECONDS", 0.2)
    with start_cluster(n_workers=0) as cluster, pytest.raises(ConnectionError, match="no worker"):
        SamplerSearchCV("knn", scheduler=cluster.scheduler_address).fit(*training_data)


def test_unreachable_scheduler_is_reported(run):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # reserves the port without listening on it
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        message = run.tune(scheduler=address, exit_code=2)
    assert f"Cannot connect to a Dask scheduler at {address}" in message
    assert not run.directory.exists()
