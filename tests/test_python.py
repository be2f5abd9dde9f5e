"""The Python package, used as a script or a notebook uses it: test_python.py PATH_TO_TUTTI."""

import contextlib
import enum
import importlib.util
import io
import json
import os
import pickle
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(SOURCE / "python"))

import tutti  # noqa: E402
from tutti import _messages, _store  # noqa: E402

# Each of its points takes minutes, so it ends only when a test ends it.
ENDLESS_SWEEP = "tutti.sim(nodes=[64, 65], algo='ring', size='4G', engine='exact', cores=2)"


def needs(*modules):
    missing = [module for module in modules if not importlib.util.find_spec(module)]
    return unittest.skipIf(missing, f"it needs {' and '.join(missing)}")


def column(rows, name):
    return [row[name] for row in rows]


def children(pid):
    """The live processes that `pid` started."""
    return [int(entry) for entry in os.listdir("/proc") if entry.isdigit() and parent(entry) == pid]


def parent(pid):
    """None if the process has ended."""
    with contextlib.suppress(OSError):
        state, parent_pid = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return None if state == "Z" else int(parent_pid)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def python(*arguments, **variables):
    """Starts another Python, with these variables in place of the usual ones."""
    env = {**os.environ, "PYTHONPATH": str(SOURCE / "python"), **variables}
    return subprocess.Popen(
        [sys.executable, "-B", *arguments], env=env, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )


class InScratchFolder(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
        self.stderr = stack.enter_context(contextlib.redirect_stderr(io.StringIO()))

    def output_of(self, process):
        output = process.communicate()[0]
        self.assertEqual(process.returncode, 0, output)
        return output


class Commands(InScratchFolder):
    def test_sim_returns_the_rows_that_the_command_prints_and_stores(self):
        rows = tutti.sim(nodes=[2, 4], algo=["ring", "tree"], size="1M", engine="fast")
        self.assertIn("tutti: added 4 rows to tutti.db\n", self.stderr.getvalue())
        printed = subprocess.check_output(
            "$TUTTI_EXECUTABLE sim --nodes 2,4 --algo ring,tree --size 1M --engine fast "
            "--format json 2>/dev/null",
            shell=True,
        )
        self.assertEqual(rows, [json.loads(line) for line in printed.splitlines()])
        stored = {(row["nodes"], row["algo"]): row for row in tutti.read()}
        self.assertEqual(len(stored), 4)
        for row in rows:
            self.assertAlmostEqual(row["time_us"], stored[row["nodes"], row["algo"]]["time_us"])

    def test_run_verify_tune_and_compare_return_rows(self):
        (row,) = tutti.run(backend="host", layout=2, algo="ring", size="1K", iters=1)
        self.assertEqual((row["backend"], row["ranks"], row["wrong"]), ("host", 2, 0))
        self.assertGreater(tutti.compare(where=["algo=ring", "bytes>1"])[0]["simulated_us"], 0)
        with self.assertRaises(tutti.InputError):
            tutti.compare(where=["algo=ring", "bytes<1"])
        proofs = tutti.verify(algo="bruck", layout="2+1")
        self.assertEqual({(row["status"], row["proof"]) for row in proofs}, {("ok", "real shape")})
        self.assertRegex(self.stderr.getvalue(), f"bruck +alltoall +proved in {len(proofs)} cases")
        best = tutti.tune(gpus_per_node=2, size="1K", algo="ring")
        self.assertEqual(column(best, "best_for"), ["tutti", "nccl"])
        self.assertIn("all_reduce", Path("tuning.txt").read_text())

    def test_commands_that_write_a_file_return_its_path(self):
        with contextlib.redirect_stdout(io.StringIO()):
            tutti.import_logs(SOURCE.glob("examples/*.log"), db="a log.db")
            tutti.merge(Path().glob("a *.db"))
            fitted = tutti.calibrate(fit="nic.latency", size="16K..32K", out=Path("-é.yaml"))
        self.assertEqual(len(tutti.read()), len(tutti.read("a log.db")))
        self.assertIn("latency", fitted.read_text())
        self.assertIn("<html", tutti.report(size="16K", cores=1).read_text())
        self.assertIn("<algo", tutti.export(layout=2, algo="ring").read_text())

    def test_explain_has_a_row_for_each_statement(self):
        flags: dict = dict(nodes=2, gpus_per_node=2, algo="ring", size="1M", chunk="1K", channels=1)
        rows = tutti.explain(**flags)
        text = tutti.command("explain", **flags)
        self.assertEqual(column(rows, "text"), [line[9:] for line in text.splitlines()[3:]])
        best = next(row for row in rows if row["topic"] == "Try")
        flag, value = best["subject"].split()
        (changed,) = tutti.sim(**{**flags, flag[2:]: value})
        self.assertAlmostEqual(best["gain"] * changed["time_us"] / best["time_us"], 1, delta=0.03)

    @needs("pandas", "matplotlib")
    def test_the_example_draws_a_figure(self):
        output = self.output_of(python(SOURCE / "examples/racks.py", "out.png", MPLBACKEND="agg"))
        self.assertIn("rack_ring", output)
        self.assertEqual(Path("out.png").read_bytes()[:4], b"\x89PNG")

    @needs("pandas")
    def test_the_manuals_examples_run(self):
        examples = re.findall(r"(?s)```python\n(.*?)```", (SOURCE / "docs/python.md").read_text())
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            for example in examples:
                exec(example, {})
        self.assertIn("nic.rate=400Gb/s", printed.getvalue())
        self.assertIn("['ok', 'failed']", printed.getvalue())


class Values(InScratchFolder):
    def sim(self, scenario=None, **flags):
        return tutti.sim(scenario, **{"gpus_per_node": 2, "algo": "ring", "size": 64, **flags})

    def test_numbers_switches_ranges_and_none(self):
        self.assertEqual(column(self.sim(size=range(64, 193, 64)), "bytes"), [64, 128, 192])
        self.assertEqual(column(self.sim(size=(1e3, "2K..4K")), "bytes"), [1000, 2048, 4096])
        self.assertEqual(column(self.sim(in_place=[False, True], chunk=None), "in_place"), [0, 1])
        algorithms = enum.Enum("algorithms", {"TREE": "tree"}, type=str)
        self.assertEqual(column(self.sim(algo=algorithms), "algo"), ["tree"])

    def test_a_dict_repeats_its_flag(self):
        rows = self.sim(nodes=2, set={"nic.rate": ["1GB/s", "2GB/s"], "nic": {"latency": "9us"}})
        machines = [json.loads(row["machine_parameters"]) for row in rows]
        self.assertNotEqual(machines[0], machines[1])
        for row, rate in zip(rows, ["1GB/s", "2GB/s"]):
            self.assertIn(f"nic.rate={rate}", row["overrides"])
            self.assertIn("nic.latency=9us", row["overrides"])
        tutti.command("new", "mine")
        rows = self.sim(algo=Path("mine.c"), param={"radix": range(2, 4)})
        self.assertEqual(column(rows, "params"), ["radix=2", "radix=3"])

    def test_text_and_paths_arrive_whole(self):
        name, folder = "--a, 'b' $(c)\u2028é", Path("--odd, name?#%")
        folder.mkdir()
        (folder / "m.yaml").write_text("like: dgx-a100\n")
        (folder / "s.yaml").write_text("nodes: 3\n")
        machines = [folder / "m.yaml", "ideal"]
        rows = self.sim(folder / "s.yaml", machine=machines, name=name, db=folder / "x.db")
        self.assertEqual(column(rows, "nodes"), [3, 3])
        self.assertEqual(column(tutti.read(folder / "x.db"), "experiment"), [name, name])

    @needs("pandas")
    def test_numpy_and_pandas(self):
        import numpy

        frame = self.sim(size=numpy.logspace(2, 4, 3), in_place=numpy.bool_(True)).to_pandas()
        self.assertEqual(list(frame["bytes"]), [100, 1000, 10000])
        sizes = tutti.sim(size=numpy.geomspace(4, 2**23, 22), layout=1, db="sizes.db")
        self.assertEqual(column(sizes, "bytes"), [4 << shift for shift in range(22)])
        self.assertEqual(frame["time_us"].dtype, float)
        again = self.sim(size=frame["bytes"], nodes=frame["nodes"][0], dtype=numpy.dtype("int8"))
        self.assertEqual(column(again, "count"), [100, 1000, 10000])
        query = "SELECT count(*) AS n FROM results WHERE bytes = ?"
        self.assertEqual(tutti.read(sql=query, parameters=[frame["bytes"][0]]), [{"n": 2}])
        self.assertEqual(sorted(tutti.read()[:3].to_pandas()["bytes"]), [100, 1000, 10000])
        self.assertEqual(len((tutti.read() + tutti.read().copy()).to_pandas()), 12)
        self.assertEqual(list(tutti.read(sql="SELECT 1 AS n LIMIT 0").to_pandas()), ["n"])

    def test_a_query_has_named_parameters_and_loses_no_column(self):
        self.sim(nodes=[2, 4])
        query = "SELECT nodes FROM results WHERE nodes = :n"
        self.assertEqual(tutti.read(sql=query, parameters={"n": 4}), [{"nodes": 4}])
        with self.assertRaisesRegex(tutti.InputError, "a list or a dict"):
            tutti.read(sql=query, parameters="4")
        with self.assertRaisesRegex(tutti.InputError, "two columns named 'nodes'"):
            tutti.read(sql="SELECT a.nodes, b.nodes FROM results AS a, results AS b")


class Errors(InScratchFolder):
    def test_bad_input_has_the_commands_message(self):
        with self.assertRaisesRegex(tutti.InputError, "^unknown flag '--nodse'; did you mean"):
            tutti.sim(nodse=2)
        with self.assertRaisesRegex(ValueError, "^--nodes: a value is missing$"):
            tutti.sim(nodes=[])
        Path("bad.c").write_text("#error so there\n")
        with self.assertRaisesRegex(tutti.InputError, "(?s)^[^\033]*so there.*does not compile"):
            tutti.verify(algo="bad.c")
        self.assertEqual(self.stderr.getvalue(), "")

    def test_a_program_that_ignores_sigchld_still_gets_errors(self):
        before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        self.addCleanup(signal.signal, signal.SIGCHLD, before)
        with self.assertRaisesRegex(tutti.InputError, "^unknown flag '--nodse'"):
            tutti.sim(nodse=2)
        self.assertEqual(column(tutti.sim(machine="ideal", size=[4, 8]), "bytes"), [4, 8])
        self.assertRegex(tutti.command("version"), r"^tutti \S+\n\Z")

    def test_a_failed_point_loses_no_row(self):
        with self.assertRaisesRegex(tutti.Error, "^timed out") as caught:
            tutti.sim(gpus_per_node=2, algo="ring", size=64, fault=["none", "rank1:down"])
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertNotIsInstance(error, tutti.InputError)
        self.assertEqual(column(error.rows, "status"), ["ok", "failed"])

    def test_a_wrong_plan_raises_its_fault(self):
        tutti.command("new", "mine")
        source = Path("mine.c").read_text()
        Path("mine.c").write_text(source.replace("(input, children)", "(input)", 1))
        with self.assertRaises(tutti.Error) as caught:
            tutti.verify(algo="mine.c", layout=2)
        self.assertRegex(str(caught.exception), "rank [01]")
        self.assertIn(caught.exception.rows[-1]["detail"], str(caught.exception))
        self.assertEqual(caught.exception.rows[-1]["proof"], "fault")

    def test_reading_waits_for_a_writer(self):
        store = sqlite3.connect("busy.db", isolation_level=None, check_same_thread=False)
        self.addCleanup(store.close)
        store.executescript("BEGIN EXCLUSIVE; CREATE TABLE results AS SELECT 1 AS n")
        threading.Timer(2.5 * _store.BUSY_WAIT_S, store.commit).start()
        self.assertEqual(tutti.read("busy.db"), [{"n": 1}])

    def test_reading_never_makes_or_changes_a_store(self):
        with self.assertRaisesRegex(tutti.InputError, "^absent.db: "):
            tutti.read("absent.db")
        self.assertEqual(os.listdir(), [])
        with contextlib.closing(sqlite3.connect("old.db")) as store:
            store.executescript((SOURCE / "tests/data/store_3.sql").read_text())
            (count,) = store.execute("SELECT count(*) FROM points").fetchone()
        with self.assertRaisesRegex(tutti.InputError, "readonly"):
            tutti.read("old.db", "DELETE FROM points")
        self.assertEqual(len(tutti.read("old.db")), count)


class LongSweeps(InScratchFolder):
    def start(self, script):
        """Returns a Python in mid-sweep, and the ids of its command and of a worker."""
        process = python("-c", script)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        command = wait_for(lambda: children(process.pid))[0]
        return process, [command, *wait_for(lambda: children(command))]

    def test_a_notebook_shows_progress_and_an_interrupt_stops_the_workers(self):
        process, started = self.start(
            "import signal, sys, tutti\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "sys.modules['ipykernel'] = sys\n"
            f"try: {ENDLESS_SWEEP}\n"
            "except KeyboardInterrupt: print('interrupted', flush=True); signal.pause()\n"
        )
        shown = ""
        while "0 of 2 points" not in shown or "is slow; --engine fast" not in shown:
            shown += process.stdout.read(1) or self.fail(shown)
        process.send_signal(signal.SIGINT)
        self.assertIn("interrupted\n", iter(process.stdout.readline, ""))
        wait_for(lambda: not any(map(parent, started)))

    def test_an_interrupt_lets_the_command_clean_up(self):
        Path("slow").write_text(
            "#!/bin/sh\ntrap 'rm temporary; exit' TERM\nsleep 60 &\n: >temporary\nwait\n"
        )
        Path("slow").chmod(0o755)
        process, _ = self.start(
            "import os, signal, tutti\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "os.environ['TUTTI_EXECUTABLE'] = './slow'\n"
            "tutti.sim()\n"
        )
        wait_for(Path("temporary").exists)
        process.send_signal(signal.SIGINT)
        self.assertIn("KeyboardInterrupt", process.stdout.read())
        self.assertFalse(Path("temporary").exists())

    def test_the_workers_end_if_python_is_killed(self):
        process, started = self.start(f"import tutti; {ENDLESS_SWEEP}")
        process.kill()
        wait_for(lambda: not any(map(parent, started)))

    def test_messages_are_told_from_progress_however_they_are_cut(self):
        written = b"tutti: note\ntutti: 1 of 2\r\033[Ka.c: error\ntutti: bad\nfile\n"
        for size in range(1, len(written) + 1):
            messages = _messages.Messages(io.StringIO())
            for start in range(0, len(written), size):
                messages.add(written[start : start + size])
            self.assertEqual(messages.take_error(), "a.c: error\nbad\nfile")
            self.assertEqual(messages.take(), "tutti: note\n")


class Installing(InScratchFolder):
    @needs("pip", "setuptools", "wheel")
    def test_pip_installs_it_from_a_git_url(self):
        shutil.copytree(SOURCE / "python", "a checkout/python")
        shutil.copy(SOURCE / "pyproject.toml", "a checkout")
        commit = "git init -q && git add . && git -c user.name=test -c user.email= commit -qm all"
        subprocess.run(commit, shell=True, check=True, cwd="a checkout")
        url = "git+" + Path("a checkout").resolve().as_uri()
        offline = ["--no-build-isolation", "--no-index", "--no-cache-dir"]
        self.output_of(python("-m", "pip", "install", *offline, "--target", "site", url))
        self.assertTrue(Path("site/tutti/py.typed").exists())

        def use():
            script = (
                "import importlib.metadata, tutti\n"
                "print(tutti.command('version'), importlib.metadata.version('tutti'))"
            )
            process = python("-c", script, PYTHONPATH="site", PATH="/none", TUTTI_EXECUTABLE="")
            return process.communicate()[0]

        self.assertIn("tutti.Error: cannot find the 'tutti' command", use())
        Path("a checkout/build").symlink_to(Path(os.environ["TUTTI_EXECUTABLE"]).parent)
        _, command_version, package_version = use().split()
        self.assertEqual(command_version.partition("+")[0], package_version)


if __name__ == "__main__":
    os.environ["TUTTI_EXECUTABLE"] = os.path.abspath(sys.argv.pop(1))
    unittest.main(verbosity=2)
