"""An agent fits one small batch after each move."""

import keras
import numpy as np


class Agent:
    def __init__(self):
        self.brain = keras.Sequential([keras.Input((6,)), keras.layers.Dense(3)])
        self.brain.compile("sgd", "mse")

    def learn(self, states, values):
        self.brain.fit(states, values, verbose=0)


agent, rng = Agent(), np.random.default_rng(0)
for _ in range(40):
    states = rng.normal(size=(16, 6)).astype("float32")
    agent.learn(states, states[:, :3])
