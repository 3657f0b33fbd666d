import io

import pytest

import mpdiag
from mpdiag.knowledge.crashes import signatures


def steps(first, last, prefix=""):
    return "".join(f"{prefix}step {n} loss {3 / (n + 1):.4f}\n" for n in range(first, last + 1))


def traceback(error, prefix="", top="<module>"):
    lines = [
        "Traceback (most recent call last):",
        f'  File "/job/fit.py", line 90, in {top}',
        "    run()",
        '  File "/job/net.py", line 17, in forward',
        "    return self.head(x)",
        '  File "/env/lib/python3.11/site-packages/torch/nn/modules/linear.py", line 5, in forward',
        error,
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def diagnose(text):
    return mpdiag.analyze(io.BytesIO(text.encode()), select=["crash", "nan-onset"]).runs


def crashes(text):
    return [f for run in diagnose(text) for f in run.findings if f.rule == "crash"]


def line_of(text, words):
    return next(n for n, line in enumerate(text.split("\n"), 1) if words in line)


GPU_FULL = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB. GPU 0 has 8 GiB"
CANCELLED = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2024-03-14T09:26:53 {}***\n"
TIMEOUT = (
    "[E ProcessGroupNCCL.cpp:563] [Rank {}] Watchdog caught collective operation timeout:"
    " WorkNCCL(SeqNum=9, OpType=ALLREDUCE) ran for 600010 milliseconds before timing out.\n"
)
LAUNCHER = (
    "ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: {}) local_rank: {}"
    " (pid: 70) of binary: python\nTraceback (most recent call last):\n"
    '  File "/env/bin/torchrun", line 8, in <module>\n'
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
)
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"


@pytest.mark.parametrize(
    ("title", "error"),
    [
        ("out of memory", GPU_FULL),
        ("out of memory", "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: no room"),
        ("out of host memory", "MemoryError"),
        ("out of host memory", "numpy._core._exceptions._ArrayMemoryError: Unable to allocate"),
        ("disk full", "OSError: [Errno 122] Disk quota exceeded"),
        ("device-side assert", "RuntimeError: CUDA error: device-side assert triggered"),
        ("cuDNN failure", "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"),
        ("cuBLAS failure", "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED in gemm"),
        ("dtype mismatch", "RuntimeError: expected scalar type Half but found Float"),
        ("dtype mismatch", "RuntimeError: a and b must have the same dtype: Float and BFloat16"),
        ("fp16 weights under a loss scaler", "ValueError: Attempting to unscale FP16 gradients."),
        ("GPU hardware error", "RuntimeError: CUDA error: uncorrectable ECC error encountered"),
        (
            "data-loader worker died",
            "RuntimeError: DataLoader worker (pid(s) 5) exited unexpectedly",
        ),
        (
            "shared memory full",
            "RuntimeError: DataLoader worker (pid 5) is killed by signal: Bus error",
        ),
        ("KeyError", "KeyError: 'nan_count'"),
        ("AssertionError", "AssertionError"),
        ("StopIteration", "StopIteration"),
        ("Exception", "Exception: no such split"),
        ("uncaught exception", "lab.errors.OutOfPatience"),
    ],
)
def test_an_uncaught_exception_is_named(title, error):
    (crash,) = crashes(steps(1, 20) + traceback(error))
    assert (crash.details["title"], crash.severity, crash.step) == (title, "error", 20)


@pytest.mark.parametrize(
    ("title", "line"),
    [
        ("killed", "Killed"),
        ("killed", "go.sh: line 4:  8123 Killed                  python fit.py"),
        ("killed", "[1]    8123 killed     python fit.py"),
        ("killed", " 40%|####      | 4/10 [00:02<00:03,  2.0it/s]Killed"),
        ("segmentation fault", "Segmentation fault (core dumped)"),
        ("segmentation fault", "go.sh: line 4: 8123 Segmentation fault      python fit.py"),
        ("segmentation fault", "Process finished with exit code -1073741819 (0xC0000005)"),
        ("bus error", "Bus error (core dumped)"),
        ("heap corruption", "munmap_chunk(): invalid pointer"),
        ("time limit", "evaluating" + CANCELLED.format("DUE TO TIME LIMIT ")),
        ("time limit", "TERM_RUNLIMIT: job killed after reaching LSF run time limit."),
        ("pre-empted", CANCELLED.format("DUE TO PREEMPTION ")),
        ("out of host memory", "slurmstepd: error: Detected 2 oom_kill events in StepId=7.0."),
        ("collective timeout", TIMEOUT.format(2)),
        ("GPU hardware error", "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."),
        (
            "failed check",
            "F0314 09:26:53.589793 42 blob.cpp:34] Check failed: size <= 9 (12 vs. 9)",
        ),
        ("fatal error", "F0314 09:26:53.589793 42 layer.cpp:34] Unknown pooling method."),
        (
            "out of host memory",
            'Exception in thread "main" java.lang.OutOfMemoryError: Java heap space',
        ),
        (
            "IllegalStateException",
            'Exception in thread "main" java.lang.IllegalStateException: shut',
        ),
    ],
)
def test_a_death_without_a_traceback_is_named(title, line):
    (crash,) = crashes(steps(1, 20) + line + "\n")
    assert (crash.details["title"], crash.line) == (title, 21)


@pytest.mark.parametrize(
    "ending",
    [
        traceback("KeyboardInterrupt"),
        "^C" + traceback("KeyboardInterrupt") + LAUNCHER.format(1, 0),
        traceback("queue.Empty") + CHAINED + traceback("KeyboardInterrupt"),
        CANCELLED.format("") + "Terminated\n",
        "Exception ignored in: <function close at 0x7f00>\n"
        + traceback("OSError: shut", top="close"),
        "Exception ignored in: <x>\n" + traceback("OSError: a") + CHAINED + traceback("OSError: b"),
        "Exception in thread Thread-3:\n" + traceback("EOFError", top="run"),
        traceback("TypeError: no", prefix="W0314 09:26:53.589 12 dynamo/convert.py:1] "),
        "2024-03-14 09:26:53,589 WARNING ConnectionError: could not upload the metrics\n",
        "2024-03-14 09:26:53.5: W bfc_allocator.cc:4] Allocator ran out of memory\n",
        traceback("OSError: cannot read image", top="load") + steps(21, 22),
        traceback(GPU_FULL) + steps(21, 40),
        traceback("OSError: a", top="load") + steps(21, 22) + traceback("OSError: b", top="load"),
        traceback("ValueError: nothing to plot", top="plot") + "Training finished\n",
        "terminate called without an active exception\n" + steps(21, 22),
        "Health Check failed: trying again\n",
        "class accuracy: Killed 0.4, Aborted 0.2\nerror_rate: 0.1\n",
        "    except KeyboardInterrupt:\n    raise ValueError('x')\n    except OSError:\n",
        "    size = count // width  # bug 12: Floating point exception",
    ],
)
def test_what_is_caught_harmless_or_the_owners_doing_is_no_crash(ending):
    assert crashes(steps(1, 20) + ending) == []


def test_a_log_of_only_a_traceback_is_read():
    (run,) = diagnose(traceback(GPU_FULL))
    assert (run.verdict, run.ended, run.restart) == ("failed", "crashed", "fix-first")
    assert run.findings[0].message.endswith("asking for 1.50 GiB more, in net.py:17")


def test_a_pile_up_is_one_finding_at_the_first_real_error():
    reset = "RuntimeError: [gloo/transport/tcp/pair.cc:5] Connection reset by peer"
    text = steps(1, 20) + traceback(reset, "[rank0]: ") + traceback("KeyError: 'mask'", "[rank3]: ")
    text += steps(21, 21) + TIMEOUT.format(1) + TIMEOUT.format(2) + LAUNCHER.format(1, 0)
    (crash,) = crashes(text)
    assert (crash.line, crash.details["rank"]) == (line_of(text, "KeyError"), 3)
    assert "rank 3 died with “KeyError: 'mask'”" in crash.headline


def test_the_launcher_names_a_rank_that_was_killed_without_a_word():
    reset = "RuntimeError: Connection closed by peer"
    (crash,) = crashes(steps(1, 20) + traceback(reset, "[rank0]: ") + LAUNCHER.format(-9, 5))
    assert (crash.details["title"], crash.details["rank"]) == ("killed", 5)


def test_of_chained_exceptions_the_telling_one_is_named():
    full = traceback("OSError: [Errno 28] No space left on device", top="save")
    (crash,) = crashes(steps(1, 20) + full + CHAINED + traceback("RuntimeError: could not close"))
    assert crash.details["title"] == "disk full"
    missed = traceback("KeyError: 'a'", top="get")
    (crash,) = crashes(steps(1, 20) + missed + CHAINED + traceback("ValueError: no such model"))
    assert crash.details["title"] == "ValueError"


def test_the_reason_below_a_wrapping_exception_is_named():
    wrapper = traceback(
        "tensorflow.python.framework.errors_impl.UnknownError: Graph execution error:"
    )
    (crash,) = crashes(wrapper + "\nNode: 'conv'\nFailed to get convolution algorithm.\n")
    assert crash.details["title"] == "cuDNN failure"


def test_a_caught_exception_in_set_up_does_not_hide_the_fatal_one():
    text = (
        traceback("ImportError: no fast kernels", top="load_kernels") + "using the slow ones\n" * 80
    )
    (crash,) = crashes(text + traceback("ZeroDivisionError: division by zero"))
    assert crash.details["title"] == "ZeroDivisionError"


def test_a_time_limit_stands_although_the_process_took_it_for_ctrl_c():
    (crash,) = crashes(
        steps(1, 20) + traceback("KeyboardInterrupt") + "TERM_RUNLIMIT: job killed\n"
    )
    assert crash.details["title"] == "time limit"


def test_steps_that_follow_a_schedulers_notice_are_no_recovery():
    (crash,) = crashes(steps(1, 200) + CANCELLED.format("DUE TO TIME LIMIT ") + steps(201, 210))
    assert crash.severity == "error"


def test_a_crash_that_a_resume_got_past_is_a_warning():
    text = steps(1, 20) + traceback(GPU_FULL) + "Resuming from out/last.pt\n" + steps(16, 40)
    (run,) = diagnose(text)
    assert [(f.rule, f.severity) for f in run.findings] == [("crash", "warning")]
    assert (run.verdict, run.ended, run.restart) == ("suspect", "unknown", None)
    assert run.summary.endswith("The training was resumed, and recovered.")


def test_an_error_is_quoted_short_and_without_its_secrets():
    secret = "hf_" + "a1" * 17
    (crash,) = crashes(traceback(f"ValueError: bad token {secret} " + "and so on " * 200))
    assert secret not in repr(crash)
    assert len(crash.message) < 200


@pytest.mark.parametrize(
    "line",
    [
        "Loss is nan, stopping training",
        "2024-03-14 09:26:53 ERROR NaN loss detected, leaving",
        "Epoch 3: NaN detected in loss",
        '    raise Stop("diverged")RuntimeError: Model diverged with loss = NaN.',
        "FloatingPointError: Loss became infinite or NaN at iteration=21!",
        "RuntimeError: Function 'LogBackward0' returned nan values in its 0th output.",
    ],
)
def test_a_message_of_a_nan_is_an_event(line):
    (run,) = diagnose(steps(1, 20) + line + "\n")
    assert {event.line for event in run.run.happened("nan")} == {21}


@pytest.mark.parametrize(
    "line",
    [
        '    print("Loss is nan, stopping training")',
        '    raise FloatingPointError("NaN loss detected")',
        "# stop when loss is nan",
        "My loss is nan after a while, please help",
        "NaN or Inf found in input tensor.",
        "number of nan iterations: 0",
        "stop_on_nan_loss: True",
        "skip nan loss: False",
    ],
)
def test_source_prose_and_settings_are_no_message_of_a_nan(line):
    (run,) = diagnose(steps(1, 20) + line + "\n")
    assert run.run.happened("nan") == []


def test_every_signature_can_be_told():
    for signature in signatures():
        assert signature.title
        assert signature.advice or signature.numerical or signature.harmless


def test_an_error_that_set_up_survives_is_no_crash():
    caught = [
        "Traceback (most recent call last):",
        '  File "/env/site-packages/fused/ops.py", line 3, in load',
        "ModuleNotFoundError: No module named 'fused_cuda'",
        "Namespace(lr=0.1)",
    ]
    text = "\n".join([*caught, *(f"step {n} loss {9 / n:.3f}" for n in range(1, 30))])
    assert mpdiag.analyze(io.StringIO(text)).verdict == "healthy"


def test_a_value_flushed_between_an_error_and_the_relaunch_does_not_excuse_it():
    steps = [f"step {n} loss {9 / n:.3f}" for n in range(1, 30)]
    death = [
        "Traceback (most recent call last):",
        '  File "loop.py", line 9, in fit',
        "KeyError: 3",
    ]
    lines = [*steps[:9], *death, steps[9], "Resuming from last.pt", *steps[10:]]
    findings = mpdiag.analyze(io.StringIO("\n".join(lines))).findings
    assert [(f.rule, f.severity, f.line) for f in findings] == [("crash", "warning", 12)]


@pytest.mark.parametrize(("set_up", "rules"), [(0, []), (30, ["crash"])])
def test_a_top_level_error_before_a_new_set_up_was_a_death(set_up, rules):
    steps = [f"step {n} loss {9 / n:.3f}" for n in range(1, 30)]
    error = [
        "Traceback (most recent call last):",
        '  File "t.py", line 9, in <module>',
        "KeyError: 3",
    ]
    lines = [*steps[:9], *error, *["preparing"] * set_up, *steps[9:]]
    findings = mpdiag.analyze(io.StringIO("\n".join(lines))).findings
    assert [finding.rule for finding in findings] == rules


@pytest.mark.parametrize(
    "last_words",
    [
        "libc++abi: terminating due to uncaught exception of type std::bad_alloc",
        "segmentation fault (core dumped)",
        "[2]    311 abort      python train.py",
        "CUDA Error Prev: misaligned address",
        "Exiting due to exception: bad batch",
    ],
)
def test_the_last_words_of_native_code_and_of_trainers(last_words):
    findings = mpdiag.analyze(io.StringIO(f"step 1 loss 1.5\n{last_words}\n")).findings
    assert [(finding.rule, finding.line) for finding in findings] == [("crash", 2)]


@pytest.mark.parametrize(
    ("times", "last", "found"), [(9, "ValueError", 0), (9, "KeyError", 1), (2, "ValueError", 1)]
)
def test_a_log_may_end_on_a_bare_error_that_it_has_often_outlived(times, last, found):
    error = "{}: could not find an action in the answer {}\n"
    text = "".join(error.format("ValueError", n) + steps(n, n) for n in range(1, times + 1))
    assert len(crashes(steps(0, 0) + text + error.format(last, "yes"))) == found
