"""Forecasts a chaotic time series (Mackey and Glass's) from a window of its past."""

from pathlib import Path

from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

import nn

WINDOW, AHEAD = 30, 20

series = [1.2] * 18
for _ in range(2000):
    delayed = series[-18]
    series.append(0.9 * series[-1] + 0.2 * delayed / (1 + delayed**10))
windows = sliding_window_view(series, WINDOW + AHEAD)

# Unshuffled, so that the model is judged on a time later than any that it has seen.
train, validation, (X_test, y_test) = nn.split(windows[:, :WINDOW], windows[:, -1], shuffle=False)
nn.seed(0)
model = nn.Sequential(nn.StandardScaler(), nn.MLP([WINDOW, 32, 1], "tanh"))
nn.fit(model, *train, validation=validation, lr=0.003, epochs=300, patience=20)

forecast = nn.predict(model, X_test)
print(f"{AHEAD} steps ahead, the network has R² = {nn.r2(forecast, y_test):.3f}")
print(f"repeating the last value has R² = {nn.r2(X_test[:, -1], y_test):.3f}")

figure = Figure(figsize=(12, 3.8), layout="constrained")
ax = figure.subplots()
ax.plot(y_test, label="what happened")
ax.plot(forecast, "--", label=f"forecast made {AHEAD} steps before")
ax.set(title="the test period", xlabel="step")
figure.legend(loc="outside lower center", ncols=2)

Path("out").mkdir(exist_ok=True)
figure.savefig("out/forecast.png")
print("wrote out/forecast.png")
