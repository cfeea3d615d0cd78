# DATS's strategy, prior, score and beta, with HyperPINN on Burgers.
problem: dats_burgers.yaml
model: {kind: hyper, width: 8, max_width: 8, depth: 3, hidden: [6, 3]}
points: {kind: rad, count: 50, conditions: 30}
training: {steps: 120, tolerance: 0, correct: false}
sweep:
  tasks:
    - uniform
    - {kind: dats, score: paper, strategy: points}
    - {kind: dats, score: paper, strategy: points, beta: 1000}
    - {kind: dats, score: paper, strategy: points, beta: 0.1}
    - {kind: dats, score: paper, strategy: points, prior: consecutive}
    - {kind: dats, score: paper, strategy: weights}
    - {kind: dats, score: cosine, strategy: points}
    - {kind: dats, strategy: points}
    - {kind: dats, strategy: weights}
    - dats
  seed: [0, 1, 2]
