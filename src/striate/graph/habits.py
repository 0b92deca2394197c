"""The remedies for what users bring from PyTorch, Keras and NumPy. `nn.habits` has those for layers."""

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from striate.errors import TraceError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

NO_VALUE = "return it from the compiled function, or show it with st.print"
_MINIMIZE = "call optimizer.minimize(loss) under @st.compile: it finds the gradients and takes the step"
_NO_DEVICES = "leave it out: arrays stay NumPy's, and st.set_device chooses where programs run"
_NUMPYS_FUNCTIONS = "NumPy's functions cannot take a traced value, so call the method, as in x.mean()"


def _table(*rows: tuple[str, str]) -> dict[str, str]:
    """Each row is some names, and the remedy for them all."""
    return {name: remedy for names, remedy in rows for name in names.split()}


OF_VALUES = _table(
    ("grad retain_grad", "use st.grad(loss, [x])"),
    ("requires_grad requires_grad_", "set variable.trainable; st.grad needs no flag on other values"),
    ("detach", "use st.stop_gradient(x)"),
    ("item tolist numpy", f"it has no value until its program runs; {NO_VALUE}"),
    ("data", "read a variable with .numpy(), and set it with .assign(value)"),
    ("cuda cpu to device", _NO_DEVICES),
    ("contiguous clone copy", "leave it out: a traced value is never changed in place"),
    ("view view_as reshape_as flatten ravel", "use x.reshape(shape)"),
    ("permute t movedim", "use x.transpose(axes), which takes the new order of all the axes"),
    ("unsqueeze", "index with None, as in x[:, None]"),
    ("expand expand_as", "leave it out, since arithmetic broadcasts"),
    ("float double half", 'use x.astype("float32")'),
    ("long int", 'use x.astype("int64")'),
    ("bool", "use x != 0"),
    ("dim", "use x.ndim"),
    ("numel", "use x.size"),
    ("get_shape", "use x.shape"),
    ("abs", "use abs(x)"),
    ("pow square", "use x ** 2"),
    ("mm bmm matmul dot", "use a @ b"),
    ("clamp clamp_ clip", "use st.clip(x, low, high)"),
    ("masked_fill masked_fill_", "use st.where(mask, value, x)"),
    ("chunk", "use st.split"),
    ("gather", "use st.take_along_axis(x, indices, axis)"),
    ("topk", "use st.top_k(x, k)"),
    ("add_ sub_ mul_ div_ copy_ fill_ zero_ assign_add assign_sub", "use variable.assign(value)"),
    ("normal_ uniform_", "use variable.assign(st.random.normal(variable.shape))"),
)
# Methods elsewhere, and functions here.
_FUNCTIONS = """
    all any argmax argmin argsort cos cumsum exp flip floor log log_softmax logsumexp norm relu
    repeat roll sigmoid sin softmax sort split sqrt squeeze std swapaxes tanh tile var
"""
OF_VALUES |= {name: f"use the function st.{name}" for name in _FUNCTIONS.split()}
OF_OPTIMIZERS = _table(
    ("zero_grad", f"gradients do not build up, so leave it out; {_MINIMIZE}"),
    ("step", _MINIMIZE),
    ("apply_gradients apply", "call optimizer.update(gradients)"),
    ("lr learning_rate", "use optimizer.rate"),
    ("param_groups add_param_group", "use optimizer.rate, and optimizer.multiply_rate(parameters, factor)"),
    ("state_dict load_state_dict", "use st.save_state and st.load_state"),
)
OF_RANDOM = _table(
    ("randn randn_like standard_normal", "use st.random.normal(shape)"),
    ("rand rand_like", "use st.random.uniform(shape)"),
    ("randint", "use st.random.integers(low, high, shape)"),
    ("randperm shuffle", "use st.random.permutation(count)"),
    ("choice", "index with st.random.integers(0, count, shape)"),
    ("default_rng RandomState", "use st.random.Generator(seed)"),
    ("manual_seed set_seed seed", "use st.random.seed(number)"),
)
OF_THE_PACKAGE = OF_RANDOM | _table(
    ("tensor Tensor from_numpy constant", "pass NumPy arrays; for what lasts between calls, use st.Variable"),
    ("no_grad inference_mode", "leave it out: only st.grad and optimizer.minimize compute gradients"),
    ("GradientTape autograd", "use st.grad(loss, parameters) under @st.compile"),
    ("device cuda", _NO_DEVICES),
    ("save", "use model.save(path) or st.save_state"),
    ("cat concat", "use st.concatenate"),
    ("clamp", "use st.clip"),
    ("abs absolute", "use abs(x)"),
    ("pow power square", "use x ** 2"),
    ("rsqrt", "use 1 / st.sqrt(x)"),
    ("log2 log10", "divide st.log(x) by the logarithm of the base"),
    ("linspace eye", "use NumPy's, which gives a constant"),
    ("bmm", "use a @ b"),
    ("conv1d conv2d conv3d", "use st.conv, with the channels last"),
    ("topk", "use st.top_k"),
    ("gather", "use st.take_along_axis"),
    ("grid_sample affine_grid", "use st.warp or st.sample_at, which measure in cells"),
    ("scaled_dot_product_attention", "use st.attention"),
    ("stft", "use st.spectrogram"),
    ("interpolate", "use st.resize"),
    ("mse_loss", "use st.mean_squared_error"),
    ("l1_loss", "use st.mean_absolute_error"),
    ("smooth_l1_loss", "use st.huber_loss(a, b, delta=beta) / beta"),
    ("binary_cross_entropy_with_logits", "use st.binary_cross_entropy, which takes logits"),
)
OF_KEYWORDS = _table(
    ("dim dims", "write axis="),
    ("keepdim keep_dims", "write keepdims="),
    ("out dtype order", _NUMPYS_FUNCTIONS),
    ("lr learning_rate", "write rate="),
    ("params", "write parameters="),
    ("beta_1 beta_2", "write betas=(first, second)"),
    ("epsilon", "write eps="),
    ("clipnorm global_clipnorm", "write clip_norm="),
    ("clipvalue", "write clip_value="),
    ("gradient_accumulation_steps", "write accumulate="),
    ("use_ema ema_momentum", "use st.WeightAverage(model)"),
    ("weight", "write class_weight= or sample_weight="),
    ("pos_weight", "write positive_weight="),
    ("from_logits", "leave it out: losses always take logits"),
    ("kernel_size", "write size="),
    ("strides", "write stride="),
    ("scale_factor", "write scale="),
    ("min max", "write low= and high="),
    ("size", "write shape="),
    ("device inplace", "leave it out"),
)


class MissingAttribute(TraceError, AttributeError):
    """An attribute that another library has."""


def missing(owner: str, name: str, remedies: Mapping[str, str]) -> AttributeError:
    message = f"{owner} has no attribute {name!r}"
    return MissingAttribute(f"{message}; {remedies[name]}") if name in remedies else AttributeError(message)


def explains_keywords(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Answer another library's keyword with the one to use."""
    taken = inspect.signature(function).parameters

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Returned:
        for name in options:
            if name not in taken and name in OF_KEYWORDS:
                subject = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]
                raise TraceError(f"{subject} takes no {name}=; {OF_KEYWORDS[name]}")
        return function(*arguments, **options)

    return call


def explain_failed_call(error: TypeError) -> None:
    """A node's `size` and `backward` are plain values, so a call of one is known only by its error."""
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    names = frame.f_code.co_names
    if str(error) == "'bool' object is not callable" and "backward" in names:
        raise TraceError(f"there is no loss.backward(); {_MINIMIZE}") from error
    if str(error).endswith("object is not callable") and "size" in names:
        raise TraceError(f"{error}: x.size counts the elements; for a length, write x.shape[0]") from error


# NumPy calls these functions for `array + x` and the like. Each is what the traced value does instead.
_REFLECTED = {
    "add": "__radd__", "subtract": "__rsub__", "multiply": "__rmul__", "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__", "remainder": "__rmod__", "power": "__rpow__", "matmul": "__rmatmul__",
    "bitwise_and": "__rand__", "bitwise_or": "__ror__", "bitwise_xor": "__rxor__",
    "left_shift": "__rlshift__", "right_shift": "__rrshift__", "less": "__gt__", "less_equal": "__ge__",
    "greater": "__lt__", "greater_equal": "__le__", "equal": "__eq__", "not_equal": "__ne__",
}  # fmt: skip


def answer_ufunc(operand: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    name = ufunc.__name__
    if "out" in options:
        raise TraceError("a NumPy array cannot hold a traced value; write total = total + x, without +=")
    if name in _REFLECTED and method == "__call__" and not options and inputs[0] is not operand:
        return getattr(operand, _REFLECTED[name])(inputs[0])
    spelling = "Python's operator" if name in _REFLECTED else f"st.{name}"
    raise TraceError(
        f"np.{name} cannot take {operand!r}; use {'abs(x)' if name == 'absolute' else spelling} "
        "in a compiled function, and variable.numpy() outside one"
    )
