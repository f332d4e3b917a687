"""A worker of an MXNet job. ``API`` is gluon or module; worker 1 has ``BATCHES``, the other 60."""

import os
import time

import rankwatch

if not os.environ.get("LATE"):
    rankwatch.watch()

import mxnet as mx

rankwatch.watch()
store = mx.kv.create(os.environ.get("STORE", "dist_sync"))
inputs = mx.nd.ones((int(os.environ["BATCHES"]) if store.rank == 1 else 60, 8))
if os.environ["API"] == "gluon":
    net = mx.gluon.nn.Dense(1, in_units=8)
    net.initialize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", kvstore=store)
    for batch in mx.gluon.data.DataLoader(inputs, batch_size=1):  # the loop
        time.sleep(0.04)
        with mx.autograd.record():
            loss = net(batch).sum()
        loss.backward()
        trainer.step(1)
else:
    dense = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=2)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(dense, name="softmax"))
    batches = mx.io.NDArrayIter(inputs, inputs[:, 0], batch_size=1)
    module.fit(batches, kvstore=store, num_epoch=1, batch_end_callback=lambda _: time.sleep(0.04))
if os.environ.get("READS"):  # without this, even an equal job can hang in MXNet's exit handler
    mx.nd.waitall()
