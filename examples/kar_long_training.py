"""Does long training wear a detector down? An autoencoder beside KAR, on the six sets of KAR's paper.

    uv run --extra kar examples/kar_long_training.py FOLDER

FOLDER holds ADBench's `.npz` files, such as `6_cardio.npz`.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from stream_ad.batch import KAR

SETS = ["vertebral", "annthyroid", "Pima", "Ionosphere", "WDBC", "cardio"]


def split(path, seed):
    """Half of the normal rows to train on; the rest and all anomalies to test on, with their labels."""
    with np.load(path) as table:
        rows, anomalous = table["X"].astype(float), table["y"] == 1
    train, normal = train_test_split(rows[~anomalous], test_size=0.5, random_state=seed)
    test = np.vstack([normal, rows[anomalous]])
    scale = StandardScaler().fit(train).transform
    return scale(train), scale(test), np.arange(len(test)) >= len(normal)


def kar_curve(train, test, labels, epochs, seed):
    curve = []
    detector = KAR(epochs=epochs, random_state=seed)
    detector.fit(train, on_epoch=lambda kar: curve.append(roc_auc_score(labels, kar.anomaly_score(test))))
    return curve


def autoencoder_curve(train, test, labels, epochs, seed):
    """The same optimiser and batches as KAR, with a bottleneck of at most 8."""
    torch.manual_seed(seed)
    train, test = torch.tensor(train).float(), torch.tensor(test).float()
    width, linear, relu = train.shape[1], torch.nn.Linear, torch.nn.ReLU
    code = min(8, width)
    network = torch.nn.Sequential(
        linear(width, 128), relu(), linear(128, code), linear(code, 128), relu(), linear(128, width)
    )
    optimiser, curve = torch.optim.Adam(network.parameters(), lr=1e-3), []
    for _ in range(epochs):
        for batch in train[torch.randperm(len(train))].split(256):
            optimiser.zero_grad()
            (network(batch) - batch).square().mean().backward()
            optimiser.step()
        with torch.no_grad():
            curve.append(roc_auc_score(labels, (network(test) - test).norm(dim=1)))
    return curve


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=Path("kar_long_training.png"))
    options = parser.parse_args()
    paths = {name: next(options.folder.rglob(f"*_{name}.npz"), None) for name in SETS}
    if missing := [name for name, path in paths.items() if path is None]:
        parser.error(f"{options.folder} has no .npz file for {', '.join(missing)}")

    figure, panels = plt.subplots(2, 3, figsize=(11, 6), sharex=True, layout="constrained")
    epochs = np.arange(1, options.epochs + 1)
    print(f"{'AUROC':12}{'autoencoder: peak':>18}{'last':>7}{'KAR: peak':>12}{'last':>7}")
    for panel, (name, path) in zip(panels.flat, paths.items(), strict=True):
        means = []
        for label, curve in [("autoencoder", autoencoder_curve), ("KAR", kar_curve)]:
            runs = np.array(
                [curve(*split(path, seed), options.epochs, seed) for seed in range(options.seeds)]
            )
            means.append(runs.mean(axis=0))
            panel.plot(epochs, means[-1], label=label)
            panel.fill_between(epochs, runs.min(axis=0), runs.max(axis=0), alpha=0.2)
        panel.set(title=name, xscale="log")
        plain, kar = means
        print(f"{name:12}{plain.max():18.3f}{plain[-1]:7.3f}{kar.max():12.3f}{kar[-1]:7.3f}", flush=True)
    panels[0, 0].legend()
    figure.supxlabel("epoch")
    figure.supylabel(f"AUROC: mean and range of {options.seeds} seeds")
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
