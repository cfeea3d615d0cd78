# A round fibre with 100 times the conductivity of its matrix, in a uniform temperature gradient.
problem:
  domain: {x: [-1, 1], y: [-1, 1]}
  shapes:
    fibre: {kind: ball, center: [0, 0], radius: a}
  fields: [T]
  define:
    a: 0.5
    k: where(fibre, 100, 1)
    contrast: (100 - 1)/(100 + 1)
    outside: x*(1 - contrast*a^2/(x^2 + y^2))
  equations:
    - div(k*grad(T)) = 0
  conditions:
    boundary: T = outside
  reference:
    exact:
      T: where(fibre, (1 - contrast)*x, outside)
