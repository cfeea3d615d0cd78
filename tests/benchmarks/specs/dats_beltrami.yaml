# Task samplers at a low and a high budget, on Beltrami flow.
problem: beltrami_family
points: {kind: rad, conditions: 20}
training: {steps: 60, tolerance: 0, correct: false}
sweep:
  model:
    - {kind: hyper, width: 8, max_width: 8, depth: 3, hidden: [6, 3]}
  points.count: [20, 120]
  tasks: [uniform, self-paced, {kind: dats, score: paper, strategy: points}, dats]
  seed: [0, 1, 2]
