"""Trains one model of Lasagne or Keras on whichever Theano is there: `with_clients.py MODEL DIGITS.npz`.

It prints the seconds of an epoch, those until the first one ended, the accuracy, and the nodes in Python.
"""

import json
import sys
import time
import types

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.signal import pool

BATCH, EPOCHS = 64, 3


def lasagne_cnn(images, labels):
    # Lasagne 0.1 needs this module, which Theano 1.0 has dropped.
    if not hasattr(T.signal, "downsample"):
        T.signal.downsample = sys.modules["theano.tensor.signal.downsample"] = types.ModuleType("downsample")
        T.signal.downsample.max_pool_2d = pool.pool_2d
    import lasagne
    from lasagne import layers

    x, y = T.tensor4(), T.lvector()
    net = layers.InputLayer((None, 1, 28, 28), x)
    for _ in range(2):
        net = layers.MaxPool2DLayer(layers.Conv2DLayer(net, 32, (5, 5)), (2, 2))
    net = layers.DenseLayer(layers.dropout(net), 256)
    net = layers.DenseLayer(layers.dropout(net), 10, nonlinearity=lasagne.nonlinearities.softmax)
    loss = lasagne.objectives.categorical_crossentropy(layers.get_output(net), y).mean()
    updates = lasagne.updates.nesterov_momentum(loss, layers.get_all_params(net, trainable=True), 0.01)
    train = theano.function([x, y], loss, updates=updates)
    predict = theano.function([x], layers.get_output(net, deterministic=True))

    def epoch():
        for start in range(0, len(labels), BATCH):
            train(images[start : start + BATCH], labels[start : start + BATCH])

    return epoch, predict


def _keras(build, shaped, images, labels):
    import keras

    model = keras.Sequential([*build(keras.layers), keras.layers.Dense(10, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return lambda: model.fit(shaped(images), labels, BATCH, verbose=0), lambda x: model.predict(shaped(x))


def keras_cnn(images, labels):
    def build(layers):
        for filters in 32, 64:
            yield layers.Conv2D(filters, 3, padding="same", input_shape=(28, 28, 1))
            yield layers.BatchNormalization(momentum=0.9)
            yield from [layers.Activation("relu"), layers.MaxPooling2D()]
        yield from [layers.Flatten(), layers.Dense(128, activation="relu")]

    return _keras(build, lambda x: x.reshape(-1, 28, 28, 1), images, labels)


def keras_lstm(images, labels):
    return _keras(lambda layers: [layers.LSTM(128, input_shape=(28, 28))], lambda x: x[:, 0], images, labels)


def main(name, path):
    functions, compile_function = [], theano.function
    theano.function = lambda *a, **k: functions.append(compile_function(*a, **k)) or functions[-1]
    images, labels, held_out, answers = np.load(path).values()
    np.random.seed(0)
    times = [time.perf_counter()]
    epoch, predict = globals()[name](images, labels)
    for _ in range(EPOCHS):
        epoch()
        times.append(time.perf_counter())
    accuracy = np.mean(predict(held_out).argmax(1) == answers)
    in_python = sum(len(getattr(f, "python_nodes", ())) for f in functions)
    print(json.dumps([min(np.diff(times[1:])), times[1] - times[0], accuracy, in_python]))


if __name__ == "__main__":
    main(*sys.argv[1:])
