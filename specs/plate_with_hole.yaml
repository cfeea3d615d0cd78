# Steady heat flow round an insulated hole in a plate.
problem:
  domain:
    x: [-3, 3]
    y: [-2, 2]
  shapes:
    hole: {kind: ball, center: [0, 0], radius: R}
  region: not hole
  fields: [T]
  define:
    R: 0.5
    dipole: x*(1 + R^2/(x^2 + y^2))
  equations:
    - laplacian(T) = 0
  conditions:
    walls: T = dipole
    hole: T_n = 0
  reference:
    exact:
      T: dipole
