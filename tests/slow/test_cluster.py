"""The loss of a whole Dask cluster's workers."""

from tests.interop.clusters import assert_fit_outlives, local_client


def test_the_table_is_sent_again_when_every_worker_dies(monkeypatch):
    with local_client() as client:
        assert_fit_outlives(client, monkeypatch, victims=2)
