"""Keeping several machines in step. With one machine, all of this is free."""

from collections.abc import Callable

import tensorflow as tf


def spans_machines(strategy: tf.distribute.Strategy) -> bool:
    replicas = strategy.num_replicas_in_sync
    return bool(replicas > 1 and replicas > len(strategy.extended.worker_devices))


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this is the one process that writes files."""
    return not spans_machines(strategy) or bool(strategy.extended.should_checkpoint)


def gather(strategy: tf.distribute.Strategy, value: int) -> list[int]:
    """Every replica's value, the chief's first. Returns once all workers have called it."""
    if not spans_machines(strategy):
        return [value]
    values = strategy.experimental_distribute_values_from_function(lambda _: tf.constant([value], "int64"))
    return list(strategy.gather(values, axis=0).numpy().tolist())


def distribute(
    strategy: tf.distribute.Strategy, make_share: Callable[[int, int], tf.data.Dataset], batch_size: int
) -> tf.distribute.DistributedDataset:
    """Feed each worker from `make_share(worker, workers)`, so that none prepares another's samples."""

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        share = make_share(context.input_pipeline_id, context.num_input_pipelines)
        return share.rebatch(context.get_per_replica_batch_size(batch_size), drop_remainder=True)

    return strategy.distribute_datasets_from_function(for_worker)
