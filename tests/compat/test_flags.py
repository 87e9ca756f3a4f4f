import gc
import warnings

import numpy as np
import pytest

import graphc
from graphc.compat import flags
from graphc.config import SETTINGS, apply_flags, chosen, parse_flags


@pytest.fixture
def read(theano, monkeypatch, tmp_path):
    """Reads the given THEANO_FLAGS and .theanorc, and undoes that after the test."""
    for name, value in [("_values", dict(flags._values)), ("_filters", {}), ("_warned", set())]:
        monkeypatch.setattr(flags, name, value)
    monkeypatch.setattr(flags, "has_gpu", lambda: False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("THEANORC", raising=False)
    before = {setting: setting.value for setting in SETTINGS.values()}

    def read(text="", file=None, own=""):
        monkeypatch.setenv("THEANO_FLAGS", text)
        chosen.clear()
        apply_flags(parse_flags(own, "GRAPHC_FLAGS"), "GRAPHC_FLAGS")
        if file is not None:
            (tmp_path / ".theanorc").write_bytes(file if isinstance(file, bytes) else file.encode())
        flags.read_environment()
        return theano.config

    yield read
    for setting, value in before.items():
        setting.value = value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "floatX=float32",
        " mode = FAST_RUN , floatX = float32 ,",
        "'device=cpu,floatX=float32'",
        '"floatX=float32"',
        "floatX='float32',nvcc.flags='-O3,-use_fast_math',lib.cnmem=0.8,cxx=,blas.ldflags=-lblas -lgfortran",
        "floatX=float64,floatX=float32,allow_gc=False,warn.round=False,dnn.conv.algo_fwd=time_once,no_such=1",
    ],
)
def test_flags_as_people_write_them(read, text):
    assert read(text).floatX == graphc.config.floatX == "float32"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "file",
    [
        "[global]\nfloatX=float32\n",
        b"\xef\xbb\xbf[global]\r\nfloatx = float32  # single\r\n\r\n[nvcc]\r\nfastmath = True\r\n",
        "; mine\n  [global]\n  floatX: 'float32'\n[cuda]\nroot=C:\\cuda 100%\n[blas]\nldflags =\n",
        "[global]\nfloatX = float32\n".encode("utf-16"),
        "[blas]\nldflags = -L/opt/lib\n    -lopenblas -Wl,-rpath=/opt\n\t-lm\n[global]\nfloatX =\n  float32",
        "[global]\nfloatX = float32\n[unittests]\nrseed = random\n[lib]\ncnmem = True\n",
        "[DEFAULT]\nfloatX = float32\n[global]\nbase_compiledir = /tmp/%(USER)s\n[nvcc]\nflags = -O3\n",
        "[global]\nfloatX = float32\ncast_policy = custom\nint_division = floatX\noptimizer_requiring =\n",
    ],
)
def test_files_as_people_write_them(read, file):
    assert read(file=file).floatX == "float32"


def test_the_variable_overrides_the_file_and_graphcs_own_overrides_both(read):
    config = read("floatX=float32,mode=FAST_COMPILE", "floatX=float16\non_unused_input=warn", "mode=FAST_RUN")
    assert (config.floatX, config.on_unused_input, config.mode) == ("float32", "warn", "FAST_RUN")


def test_flags_may_be_set_by_the_program_before_it_imports_theano(run):
    source = """
        import os
        os.environ["THEANO_FLAGS"] = "floatX=float32"
        import theano
        print(theano.config.floatX)
    """
    assert run(source, THEANO_FLAGS="floatX=bad").stdout == "float32\n"


@pytest.mark.parametrize(
    "flag", ["floatX=f32", "device=tpu", "mode=QUICK", "allow_gc=maybe", "optimizer=best"]
)
def test_a_bad_value_names_its_flag_and_its_source(read, flag):
    name, value = flag.split("=")
    with pytest.raises(ValueError, match=rf"^THEANO_FLAGS: '{value}' .* {name}"):
        read(flag)
    with pytest.raises(ValueError, match=rf"\.theanorc: '{value}' .* {name}"):
        read(file=f"[global]\n{flag}")


@pytest.mark.parametrize(("text", "message"), [("floatX", "has no value"), ("flaotX=float32", "mean floatX")])
def test_a_likely_slip_gets_a_warning(read, text, message):
    with pytest.warns(UserWarning, match=message):
        assert read(text).floatX == "float64"


def test_a_missing_gpu_warns_once_and_the_device_reads_cpu(read, theano):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        config = read("device=gpu0")
        config.device = "cuda"
        theano.sandbox.cuda.use("gpu")
    assert [str(w.message) for w in caught] == ["device=gpu0 is not available, so graphc runs on the CPU."]
    assert config.device == "cpu"
    with pytest.raises(ValueError, match="force_device"):
        read("device=gpu,force_device=True")


def test_an_old_device_name_chooses_a_gpu_that_is_there(read, monkeypatch):
    monkeypatch.setattr(flags, "has_gpu", lambda: True)
    assert read("device=gpu1").device == "cuda1"


def test_linker_and_optimizer_make_the_default_mode(read, theano):
    assert read("linker=py,optimizer=None").mode == "Mode"
    assert repr(theano.compile.get_default_mode()) == repr(graphc.Mode("py", None))
    assert read("mode=DebugMode").mode == "DebugMode"
    assert isinstance(theano.compile.get_default_mode(), theano.compile.DebugMode)


def test_flags_are_set_and_restored_in_code(read, theano):
    config = read()
    config.warn.subtensor_merge_bug = config.allow_gc = False
    with theano.configparser.change_flags(exception_verbosity="high", floatX="float32", optimizer="None"):
        assert (config.exception_verbosity, theano.tensor.vector().dtype) == ("high", "float32")
    assert (config.exception_verbosity, config.floatX, graphc.config.mode) == ("low", "float64", "FAST_RUN")
    with pytest.raises(AttributeError, match="nearest that graphc has is floatX"):
        _ = config.floatx


def test_a_program_adds_flags(read, theano):
    config, parser = read("mine.size=3"), theano.configparser
    parser.AddConfigVar("mine.size", "A size.", parser.IntParam(1))
    parser.AddConfigVar("mine.is_on", "A switch.", parser.BoolParam(False))
    assert (config.mine.size, config.mine.is_on) == (3, False)
    with pytest.raises(ValueError, match=r"mine\.is_on"):
        config.mine.is_on = "maybe"


def test_flags_can_be_read_and_set_as_descriptors(theano):
    (flag,) = [flag for flag in theano.configparser._config_var_list if flag.fullname == "compute_test_value"]
    with theano.change_flags(compute_test_value="ignore"):
        assert flag.__get__(True, None) == "ignore"
        flag.__set__(None, "warn")
        assert theano.config.compute_test_value == "warn"


def test_what_code_has_set_outlasts_the_import(run):
    source = """
        import graphc
        graphc.config.floatX, graphc.config.mode = "float64", "FAST_RUN"
        with graphc.change_flags(on_unused_input="warn"):
            pass
        import theano
        print(graphc.config.floatX, graphc.config.mode, graphc.config.on_unused_input)
    """
    done = run(source, THEANO_FLAGS="floatX=float32,optimizer=None,on_unused_input=ignore")
    assert done.stdout == "float64 FAST_RUN ignore\n", done.stderr


def test_flags_entered_by_hand_stay_when_the_object_is_dropped(read, theano):
    config = read()
    theano.change_flags(floatX="float32", allow_gc=False).__enter__()
    gc.collect()
    assert (config.floatX, config.allow_gc) == ("float32", False)


@pytest.mark.parametrize(
    "flag",
    ["cast_policy=numpy+floatX", "cast_policy=numpy", "optimizer_requiring=merge", "optdb.position_cutoff=1"],
)
def test_a_flag_that_would_change_results_is_refused(read, theano, flag):
    name, value = flag.split("=")
    message = f"{name}: it would change results, and graphc follows only"
    with pytest.raises(ValueError, match=f"^THEANO_FLAGS: .*{message}"):
        read(flag)
    with pytest.raises(ValueError, match=message), theano.change_flags({name: value}):
        pass
    with pytest.raises(ValueError, match=message):
        setattr(theano.config, name, value)


@pytest.mark.parametrize("name", ["hard_sigmoid", "ultra_fast_sigmoid"])
def test_a_rewrite_that_approximates_is_refused(read, theano, T, name):
    read(f"optimizer_including=fast_run:local_{name}")
    x = T.dvector()
    with pytest.raises(NotImplementedError, match=f"Call theano.tensor.nnet.{name}"):
        theano.function([x], T.nnet.sigmoid(x))
    assert hasattr(T.nnet, name)


def test_the_checking_modes_follow_their_flags(read, theano, T):
    x = T.dvector()
    read("mode=NanGuardMode,NanGuardMode.big_is_error=False")
    f = theano.function([x], x + 1)
    assert f([1e20]) == 1e20
    with pytest.raises(AssertionError, match="NaN detected"):
        f([np.nan])
    read("NanGuardMode.action=warn")
    with pytest.warns(UserWarning, match="NaN detected"):
        assert np.isnan(f([np.nan]))
    with pytest.raises(ValueError, match="raise or warn"):
        read("NanGuardMode.action=pdb")
    read(file="[DebugMode]\ncheck_finite = False")
    assert theano.function([x], x + 1, "DebugMode")([np.inf]) == np.inf
    with pytest.raises(theano.compile.DebugModeError):
        graphc.function([x], x + 1, "DebugMode")([np.inf])
