"""Learns Gymnasium's CartPole with a prioritised double DQN, while two actor processes fill a buffer on disk.

    pip install gymnasium
    python python/examples/cartpole.py run

Stop it at any time and start it again: it goes on from the checkpoint in that folder. The network is plain NumPy.
"""

import argparse
import multiprocessing
import os
import pickle
import time
from itertools import pairwise
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import larder
from larder import replay

ACTORS = 2
STEPS_PER_SECOND = 1000  # For each actor. CartPole is far faster than anything worth a replay buffer.
FRAMES = 2  # The network sees a stack of observations, each of which is stored once.
UPDATES_PER_GENERATION = 200
GENERATIONS_KEPT = 150
STEPS_KEPT = 200_000
SOLVED = 475  # Gymnasium's mean return for that, of at most 500.

Array = Any
Network = list[Array]  # The weights and the biases of each layer in turn.


def new_network(random: np.random.Generator) -> Network:
    sizes = [4 * FRAMES, 64, 64, 2]
    layers = [(random.normal(0, n**-0.5, (n, m)), np.zeros(m)) for n, m in pairwise(sizes)]
    return [array.astype(np.float32) for layer in layers for array in layer]


def activations(network: Network, frames: Array) -> list[Array]:
    """Return the input of each layer, and last the value of each action."""
    values = [frames.reshape(len(frames), -1)]
    for i in range(0, len(network), 2):
        sums = values[-1] @ network[i] + network[i + 1]
        values.append(np.maximum(sums, 0) if i + 2 < len(network) else sums)
    return values


def play(env: Any, network: Network, random: np.random.Generator, epsilon: float) -> tuple[dict[str, Array], bool]:
    """Return an episode's steps, and whether the pole fell."""
    seen = [np.zeros(4, np.float32)] * (FRAMES - 1) + [env.reset(seed=int(random.integers(1 << 31)))[0]]
    actions, rewards, fell, cut = [], [], False, False
    while not (fell or cut):
        best = activations(network, np.array([seen[-FRAMES:]]))[-1].argmax()
        actions.append(int(random.integers(2) if random.random() < epsilon else best))
        observation, reward, fell, cut, _ = env.step(actions[-1])
        seen.append(observation)
        rewards.append(reward)
    if not fell:  # The last observation is then a step too, for returns to bootstrap from.
        actions.append(0)
        rewards.append(0)
    observations = np.array(seen[FRAMES - 1 :][: len(actions)])
    return {"obs": observations, "action": np.array(actions, np.uint8), "reward": np.array(rewards, np.float32)}, fell


def act(folder: Path, number: int, stop: Event) -> None:
    """An actor: appends episodes of the latest network."""
    env, random = gymnasium.make("CartPole-v1"), np.random.default_rng()
    with replay.writer(folder / "buffer", f"actor-{number}", shard_size=1 << 20, flush_every=0.05) as writer:
        while not stop.is_set():
            generation, network = pickle.loads((folder / "network").read_bytes())
            steps, fell = play(env, network, random, epsilon=max(0.02 + 0.1 * number, 1 - generation / 10))
            writer.append(steps, generation=generation, terminal=fell)
            stop.wait(len(steps["obs"]) / STEPS_PER_SECOND)


class Learner:
    """A network, its slowly following target, and Adam's averages."""

    def __init__(self) -> None:
        self.network = new_network(np.random.default_rng(1))
        self.target = [array.copy() for array in self.network]
        self.means, self.squares = ([np.zeros_like(array) for array in self.network] for _ in range(2))
        self.updates = 0

    def update(self, batch: replay.Batch) -> Array:
        """Take one step, and return each sample's error."""
        rows, actions = np.arange(len(batch.ids)), batch["action"][:, -1]
        best = activations(self.network, batch.next["obs"])[-1].argmax(1)
        targets = batch.returns + batch.discounts * activations(self.target, batch.next["obs"])[-1][rows, best]
        *inputs, values = activations(self.network, batch["obs"])
        errors = values[rows, actions] - targets

        # The gradient of Huber's loss, with the importance weights.
        gradients: Network = []
        slopes = np.zeros_like(values)
        slopes[rows, actions] = batch.weights / batch.weights.sum() * errors.clip(-1, 1)
        for layer, given in reversed(list(enumerate(inputs))):
            gradients[:0] = given.T @ slopes, slopes.sum(0)
            slopes = slopes @ self.network[2 * layer].T * (given > 0)

        self.updates += 1
        rate = 5e-4 * (1 - 0.999**self.updates) ** 0.5 / (1 - 0.9**self.updates)
        for array, target, mean, square, gradient in zip(
            self.network, self.target, self.means, self.squares, gradients, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            array -= rate * mean / (np.sqrt(square) + 1e-8)
            target += 0.01 * (array - target)
        return errors


def save(path: Path, value: Any) -> None:
    path.with_suffix(".new").write_bytes(pickle.dumps(value))
    os.replace(path.with_suffix(".new"), path)


def mean_return(network: Network, episodes: int) -> float:
    env, random = gymnasium.make("CartPole-v1"), np.random.default_rng()
    return float(np.mean([play(env, network, random, 0)[0]["reward"].sum() for _ in range(episodes)]))


def train(folder: Path, learner: Learner, state: dict[str, Any] | None, seconds: float) -> None:
    episodes = replay.open(folder / "buffer")
    sampler = episodes.sampler(
        128,
        history=FRAMES - 1,
        returns=replay.Returns(n=5, discount=0.99, next=["obs"]),
        priorities=replay.Priorities(alpha=0.6, beta=0.4),
        window=20_000,
        growth=replay.Growth(max=STEPS_KEPT // 2),
        max_reuse=32,  # So the sampler waits for the actors.
        timeout=60,
        resume=state,
    )
    start = time.monotonic()
    while time.monotonic() - start < seconds:
        for _ in range(UPDATES_PER_GENERATION):
            batch = next(sampler)
            sampler.update_priorities(batch.ids, np.abs(learner.update(batch)))

        generation = learner.updates // UPDATES_PER_GENERATION
        episodes.refresh()
        sampler.set_beta(min(1, 0.4 + generation / 200))
        sampler.set_generations((generation - GENERATIONS_KEPT, None))
        save(folder / "network", (generation, learner.network))
        save(folder / "checkpoint", (vars(learner), sampler.state_dict()))
        if generation % 10 == 0:
            larder.prune(folder / "buffer", keep=STEPS_KEPT)
            score = mean_return(learner.network, 5)
            print(f"{learner.updates} updates, {episodes.produced} steps: a mean return of {score:.0f}", flush=True)
            if score >= SOLVED and (score := mean_return(learner.network, 100)) >= SOLVED:
                print(
                    f"Solved in {time.monotonic() - start:.0f} seconds: a mean return of {score:.1f} in 100 episodes."
                )
                return
    print(f"Stopped after {learner.updates} updates.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the buffer and the checkpoint")
    parser.add_argument("--seconds", type=float, default=600, help="how long to train at most")
    args = parser.parse_args()

    (args.folder / "buffer").mkdir(parents=True, exist_ok=True)
    learner, state = Learner(), None
    if (checkpoint := args.folder / "checkpoint").exists():
        saved, state = pickle.loads(checkpoint.read_bytes())
        vars(learner).update(saved)
        print(f"Going on after {learner.updates} updates.")
    save(args.folder / "network", (learner.updates // UPDATES_PER_GENERATION, learner.network))

    context = multiprocessing.get_context("spawn")
    stop = context.Event()
    actors = [context.Process(target=act, args=(args.folder, number, stop)) for number in range(ACTORS)]
    for actor in actors:
        actor.start()
    try:
        train(args.folder, learner, state, args.seconds)
    finally:
        stop.set()
        for actor in actors:
            actor.join()


if __name__ == "__main__":
    main()
