"""exp, log, Phi and its inverse as branch-free polynomials, so that loops over rows vectorize.

The library versions are opaque calls that cost 5 to 12 ns each. The coefficients of Phi and its
inverse are polynomial or rational fits to SciPy's functions. Tests enforce each stated error bound.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype
from numba.extending import intrinsic

from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_reproducible, compile_scalar

ScalarFunction = Callable[[Any], Any]

LOG_2 = math.log(2.0)
LOG_ROOT_2PI = 0.5 * math.log(2.0 * math.pi)
_ATANH_COEFFICIENTS = tuple(2.0 / k for k in range(15, 0, -2))


class _Approximations(NamedTuple):
    """The coefficients for one floating-point type, in order of decreasing degree."""

    exp: tuple[float, ...]
    log: tuple[float, ...]
    # Phi(-x) exp(x^2 / 2) / t in t = 1 / (1 + x / `tail_scale`), for x from 0 to `cdf_limit`.
    tail: tuple[float, ...]
    tail_scale: float
    cdf_limit: float
    # s + Phi^-1(p) as a ratio of polynomials in s = sqrt(-2 log p), for p up to 1/2.
    quantile_numerator: tuple[float, ...]
    quantile_denominator: tuple[float, ...]


_FLOAT64_APPROXIMATIONS = _Approximations(
    exp=tuple(1.0 / math.factorial(k) for k in range(11, -1, -1)),
    log=_ATANH_COEFFICIENTS,
    tail=(
        0.020349802237665384,
        -0.11885217788182038,
        0.25799515878706397,
        -0.28532448019409806,
        0.25917066253702425,
        -0.08639273423142639,
        0.09550232422446764,
        0.04936573015629483,
        0.07221907482275665,
        0.0763761548774878,
        0.07980241134592643,
        0.07978807311372249,
    ),
    tail_scale=5.0,
    cdf_limit=36.0,
    quantile_numerator=(
        0.00019079809488930843,
        0.033624432078609455,
        0.934284925359088,
        6.299433095825479,
        11.555783153109964,
        3.269327642522135,
    ),
    quantile_denominator=(
        2.428296716012325e-05,
        0.006248985815364115,
        0.24265508982437403,
        2.3988313580000566,
        7.2840250903661445,
        6.460067207945681,
        1.0,
    ),
)
_FLOAT32_APPROXIMATIONS = _Approximations(
    exp=(0.041458836, 0.16790956, 0.50004359, 0.99996338, 0.99999926),
    log=_ATANH_COEFFICIENTS[-4:],
    tail=(-0.075782672, 0.19140233, 0.0055415504, 0.13723772, 0.11858483, 0.12301440),
    tail_scale=3.25,
    cdf_limit=12.5,
    quantile_numerator=(0.0022662331, 0.64507091, 4.8225403, 2.9701308),
    quantile_denominator=(0.13385000, 1.9203505, 3.5902199, 1.0),
)


class _SpecialFunctions(NamedTuple):
    """The compiled functions for one floating-point type."""

    exp: ScalarFunction
    log: ScalarFunction
    gaussian: ScalarFunction
    normal_cdf: ScalarFunction
    normal_quantile: ScalarFunction


def _build_bit_cast(source_dtype: Any, target_dtype: Any) -> Any:
    """Return an intrinsic that reinterprets the bits of a `source_dtype` as a `target_dtype`."""
    source_type = from_dtype(np.dtype(source_dtype))
    target_type = from_dtype(np.dtype(target_dtype))

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target_type))

    return intrinsic(lambda _context, _value: (target_type(source_type), generate_code))


def _build_polynomial(coefficients: tuple[float, ...]) -> Any:
    """Return an intrinsic for Horner's rule, with `coefficients` in order of decreasing degree.

    It is unrolled, because an inner loop would prevent vectorization of the loop over rows.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        constants = [context.get_constant(signature.return_type, value) for value in coefficients]
        total = constants[0]
        for constant in constants[1:]:
            product = builder.fmul(total, arguments[0], flags=["contract"])
            total = builder.fadd(product, constant, flags=["contract"])
        return total

    return intrinsic(lambda _context, value_type: (value_type(value_type), generate_code))


def _build_exp(
    float_type: Any, integer_type: Any, coefficients: tuple[float, ...]
) -> ScalarFunction:
    """Return exp(x) = 2^n exp(x - n log 2), with a polynomial for the second factor."""
    cast_to_bits = _build_bit_cast(float_type, integer_type)
    cast_from_bits = _build_bit_cast(integer_type, float_type)
    evaluate_series = _build_polynomial(coefficients)
    mantissa_bit_count = np.finfo(float_type).nmant
    exponent_bias = np.finfo(float_type).maxexp - 1
    one = float_type(1)
    log_2 = float_type(LOG_2)
    max_argument = float_type(0.99 * exponent_bias * LOG_2)
    # A sum of this magnitude has no fraction bits, so the addition rounds to an integer.
    rounding_offset = float_type(1.5 * 2**mantissa_bit_count)

    @compile_scalar
    def compute_exp(x: float) -> Any:
        x = min(max(x, -max_argument), max_argument)
        shifted_exponent = x * (one / log_2) + rounding_offset
        exponent = shifted_exponent - rounding_offset
        return evaluate_series(x - exponent * log_2) * cast_from_bits(
            (cast_to_bits(shifted_exponent) + exponent_bias) << mantissa_bit_count
        )

    return compute_exp


def _build_log(
    float_type: Any, integer_type: Any, coefficients: tuple[float, ...]
) -> ScalarFunction:
    """Return log(2^n m) = n log 2 + 2 atanh((m - 1) / (m + 1)), for sqrt(1/2) <= m < sqrt(2)."""
    cast_to_bits = _build_bit_cast(float_type, integer_type)
    cast_from_bits = _build_bit_cast(integer_type, float_type)
    evaluate_series = _build_polynomial(coefficients)
    mantissa_bit_count = np.finfo(float_type).nmant
    one = float_type(1)
    log_2 = float_type(LOG_2)
    min_mantissa_bits = int(float_type(0.5**0.5).view(integer_type))

    @compile_scalar
    def compute_log(x: float) -> Any:
        bits = cast_to_bits(x)
        exponent = integer_type(bits - min_mantissa_bits) >> mantissa_bit_count
        mantissa = cast_from_bits(bits - (exponent << mantissa_bit_count))
        ratio = (mantissa - one) / (mantissa + one)
        return float_type(np.int32(exponent)) * log_2 + ratio * evaluate_series(ratio * ratio)

    return compute_log


def _build_special_functions(
    float_type: Any, integer_type: Any, approximations: _Approximations
) -> _SpecialFunctions:
    """Return the functions for `float_type`. Phi clips its argument to +/- its `cdf_limit`.

    Every constant is cast, because a Python float would promote single precision to double.
    """
    compute_exp = _build_exp(float_type, integer_type, approximations.exp)
    compute_log = _build_log(float_type, integer_type, approximations.log)
    evaluate_tail = _build_polynomial(approximations.tail)
    evaluate_numerator = _build_polynomial(approximations.quantile_numerator)
    evaluate_denominator = _build_polynomial(approximations.quantile_denominator)
    half, one, two, tail_scale = map(float_type, (0.5, 1, 2, approximations.tail_scale))
    max_magnitude = float_type(approximations.cdf_limit)
    min_probability = np.finfo(float_type).tiny

    @compile_scalar
    def compute_gaussian(x: float) -> Any:
        magnitude = min(abs(float_type(x)), max_magnitude)
        return compute_exp(-half * magnitude * magnitude)

    @compile_scalar
    def compute_cdf(x: float) -> Any:
        t = tail_scale / (tail_scale + min(abs(float_type(x)), max_magnitude))
        tail_probability = compute_gaussian(x) * t * evaluate_tail(t)
        return tail_probability if float_type(x) < float_type(0) else one - tail_probability

    @compile_scalar
    def compute_quantile(probability: float) -> Any:
        s = np.sqrt(-two * compute_log(max(min(probability, one - probability), min_probability)))
        magnitude = s - evaluate_numerator(s) / evaluate_denominator(s)
        return -magnitude if probability < half else magnitude

    return _SpecialFunctions(
        compute_exp, compute_log, compute_gaussian, compute_cdf, compute_quantile
    )


_FLOAT64_FUNCTIONS = _build_special_functions(np.float64, np.int64, _FLOAT64_APPROXIMATIONS)
exp = _FLOAT64_FUNCTIONS.exp  # relative error 1e-12 for |x| < 700
log = _FLOAT64_FUNCTIONS.log  # absolute error 1e-12 for x > 1e-307
normal_cdf = _FLOAT64_FUNCTIONS.normal_cdf  # relative error 1e-9
normal_quantile = _FLOAT64_FUNCTIONS.normal_quantile  # absolute error 2e-8

# The sampler's loops over rows use single precision, which doubles the values per SIMD register.
_FLOAT32_FUNCTIONS = _build_special_functions(np.float32, np.int32, _FLOAT32_APPROXIMATIONS)
gaussian_float32 = _FLOAT32_FUNCTIONS.gaussian  # exp(-x^2 / 2), with relative error 2e-5
normal_cdf_float32 = _FLOAT32_FUNCTIONS.normal_cdf  # relative error 2e-5
normal_quantile_float32 = _FLOAT32_FUNCTIONS.normal_quantile  # absolute error 1e-5

_cast_to_bits = _build_bit_cast(np.float64, np.int64)
_cast_from_bits = _build_bit_cast(np.int64, np.float64)
_MANTISSA_MASK = 0x000FFFFFFFFFFFFF
_BITS_OF_ONE = 0x3FF0000000000000
# Each mantissa is below 2, so a product of this many cannot overflow.
_LOG_PRODUCT_BLOCK_SIZE = 1000


@compile_reproducible
def compute_log_product(values: Floats) -> float:
    """Return the sum of the logs of positive `values`, with one logarithm call per block."""
    total = 0.0
    for start in range(0, len(values), _LOG_PRODUCT_BLOCK_SIZE):
        block = values[start : start + _LOG_PRODUCT_BLOCK_SIZE]
        exponent_sum = np.int64(0)
        mantissa_product = 1.0
        for k in range(len(block)):
            bits = _cast_to_bits(float(block[k]))
            exponent_sum += np.int64(np.uint64(bits) >> np.uint64(52))
            mantissa_product *= _cast_from_bits((bits & _MANTISSA_MASK) | _BITS_OF_ONE)
        total += (exponent_sum - 1023 * len(block)) * LOG_2 + math.log(mantissa_product)
    return total


@compile_scalar
def _mix_bits(value: Any) -> Any:
    """Return MurmurHash3's finalizer of the low 32 bits of `value`."""
    bits = np.uint32(value)
    bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))


@compile_reproducible
def fill_standard_normals(key: int, variates: Floats) -> None:
    """Fill the single-precision array `variates` from the stream with the 64-bit `key`.

    The generator is counter-based and has 32-bit arithmetic, so both loops vectorize.
    """
    low_key = np.uint32(key)
    high_key = np.uint32(key >> 32)
    for k in range(len(variates)):
        bits = np.int32(_mix_bits(_mix_bits(low_key + np.uint32(k)) ^ high_key))
        variates[k] = (np.float32(bits) + np.float32(0.5)) * np.float32(2.0**-32)
    # Single precision resolves probabilities near 0 but not near 1, so use the lower tail.
    for k in range(len(variates)):
        lower_quantile = normal_quantile_float32(abs(variates[k]))
        variates[k] = lower_quantile if variates[k] < np.float32(0) else -lower_quantile
