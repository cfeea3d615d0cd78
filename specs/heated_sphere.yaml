# A sphere with a heat source and warm poles, in spherical coordinates.
problem:
  coordinates: spherical
  domain:
    r: [0, 1]
    theta: [0, pi]
  fields: [T]
  equations:
    - laplacian(T) + 6 = 0
  conditions:
    boundary: T = cos(theta)^2
  reference:
    exact:
      T: 4/3 + r^2*(cos(theta)^2 - 4/3)
