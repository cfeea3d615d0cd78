# Bratu's problem, with its boundary conditions built into the field.
problem:
  domain:
    x: [0, 1]
  fields:
    - name: u
      constraint: u = x*(1 - x)*network
  define:
    theta: 2
    lambda: theta^2/(2*cosh(theta/4)^2)
  equations:
    - u_xx + lambda*exp(u) = 0
  reference:
    exact:
      u: 2*log(cosh(theta/4)/cosh(theta*(x - 1/2)/2))
