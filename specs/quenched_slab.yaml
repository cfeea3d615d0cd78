# A hot slab whose faces are suddenly held cold: the initial and the boundary values disagree.
problem:
  domain: {x: [0, 1], t: [0, 0.02]}
  fields: [T]
  define:
    width: 2*sqrt(t + 1e-30)
  equations:
    - T_t = T_xx
  conditions:
    t = 0: T = 1
    boundary: T = 0
  reference:
    exact:
      T: 1 - erfc(x/width) - erfc((1 - x)/width) + erfc((1 + x)/width) + erfc((2 - x)/width)
