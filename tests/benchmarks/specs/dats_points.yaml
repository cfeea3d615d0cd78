# Task samplers crossed with fixed, redrawn and RAD points, with HyperPINN on Burgers.
problem: dats_burgers.yaml
model: {kind: hyper, width: 8, max_width: 8, depth: 3, hidden: [6, 3]}
points: {count: 400, conditions: 30}
training: {steps: 120, tolerance: 0, correct: false}
sweep:
  points.kind: [fixed, random, rad]
  tasks: [uniform, self-paced, dats]
  seed: [0, 1, 2]
