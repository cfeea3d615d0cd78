# A thick steel pipe under internal pressure: axisymmetric elasticity in tensor form.
problem:
  coordinates: cylindrical
  domain:
    r: [a, b]
    z: [0, 0.1]
  fields: [u, w]
  define:
    a: 0.05      # m
    b: 0.1       # m
    p: 50e6      # Pa
    mu: 81e9     # Pa
    lambda: 121e9
    U: [u, w]
    strain: (grad(U) + transpose(grad(U)))/2
    sigma: 2*mu*strain + lambda*trace(strain)*identity
    hoop_stress: component(sigma, theta, theta)
    A: p*a^2/(b^2 - a^2)
    axial_strain: -lambda*A/(mu*(3*lambda + 2*mu))
  equations:
    - div(sigma) = 0
  conditions:
    r = a: dot(sigma, n) = -p*n
    r = b or z = 0.1: dot(sigma, n) = 0
    z = 0: [w = 0, u_z = 0]
  reference:
    exact:
      u: A*((lambda + 2*mu)/(3*lambda + 2*mu)*r + b^2/r)/(2*mu)
      w: axial_strain*z
