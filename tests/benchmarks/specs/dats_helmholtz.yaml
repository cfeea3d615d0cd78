# Task samplers at a low and a high budget, on the DATS paper's nine Helmholtz problems.
problem: paper_helmholtz_hyper
points: {kind: rad, conditions: 20}
training: {steps: 60, tolerance: 0, correct: false}
sweep:
  model:
    - {kind: hyper, width: 8, max_width: 8, depth: 3, hidden: [6, 3]}
    - {kind: mad, width: 12, max_width: 12, depth: 4, fine_tune_steps: 0}
  points.count: [20, 120]
  tasks: [uniform, self-paced, {kind: dats, score: paper, strategy: points}, dats]
  seed: [0, 1, 2]
