"""scipy.stats for Tensors: densities and distribution functions, with SciPy's arguments and values."""

from scipy import stats

from . import multivariate, univariate
from .forwarding import forward_to

__getattr__ = forward_to(stats)

norm = univariate.Normal("norm")
t = univariate.StudentT("t")
laplace = univariate.Laplace("laplace")
expon = univariate.Exponential("expon")
lognorm = univariate.LogNormal("lognorm")
gamma = univariate.Gamma("gamma")
chi2 = univariate.ChiSquared("chi2")
beta = univariate.Beta("beta")
poisson = univariate.Poisson("poisson")
bernoulli = univariate.Bernoulli("bernoulli")
binom = univariate.Binomial("binom")
nbinom = univariate.NegativeBinomial("nbinom")
multivariate_normal = multivariate.MultivariateNormal("multivariate_normal")
dirichlet = multivariate.Dirichlet("dirichlet")
