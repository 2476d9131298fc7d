"""The Python package with a liar among the replicas, in an outage, and when it is interrupted, closed or forked."""

import asyncio
import os
import signal
from contextlib import ExitStack, contextmanager, suppress

import pytest

from api import PATIENCE, fresh
from lab import Lab, eventually, run, succeeds
from python_package import connect, connect_async, new_account, quorate, script, started, take

# For calls that are meant to time out.
BRIEF = 0.4
LIAR = 3


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("liar")) as lab:
        lab.init("--testnet")
        for replica in range(4):
            lab.start(replica, *(("--byzantine", "lie") if replica == LIAR else ()))
        yield lab


@pytest.fixture(scope="module")
def client(lab):
    with connect(lab) as client:
        client.put("ready", "")
        yield client


@contextmanager
def outage(lab):
    """Only the liar and one honest replica go on, so no two answers agree."""
    stopped = [lab.replicas[replica] for replica in (1, 2)]
    try:
        for process in stopped:
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        yield
    finally:
        for process in stopped:
            process.send_signal(signal.SIGCONT)


def test_a_liar_changes_no_result(lab, client):
    key, accounts = fresh("count"), (new_account(lab, client, 100), new_account(lab, client))
    for turn in range(1, 11):
        assert (client.add(key, 1).result, client.get(key)) == (turn, b"%d" % turn)
        paid = client.transfer(*accounts, 1, id=fresh("honest"), receipt=True)
        assert client.cluster.verify_receipt(paid.receipt.text).payments[0].legs == (quorate.Leg(*accounts, 1),)
        assert client.account(accounts[0]).balance == 100 - turn


def test_in_an_outage_each_error_says_whether_the_write_may_run(lab, client):
    key, accounts = fresh("count"), (new_account(lab, client, 100), new_account(lab, client))
    transfer = quorate.Transfer(fresh("unsent"), [quorate.Leg(*accounts, 1)])
    hasty, next_event = connect_async(lab, BRIEF), client.events()[-1].number + 1

    def is_connected():
        with suppress(quorate.UnavailableError):
            return asyncio.run(hasty.party())

    async def attempt():
        async with hasty:
            # A client's first transfer is not sent until it has learnt its party.
            calls = hasty.get(key), hasty.submit(transfer), hasty.add(key, 1, idempotency_key=key)
            return await asyncio.gather(*calls, return_exceptions=True)

    eventually("the client is connected, and so sends at once", is_connected)
    with outage(lab):
        stream = connect(lab, timeout=BRIEF / 2).follow_events(next_event)
        read, unsent, sent = asyncio.run(attempt())
    assert (type(read), read.ran) == (type(unsent), unsent.ran) == (quorate.UnavailableError, False)
    assert (type(sent), sent.ran, sent.code) == (quorate.OutcomeUnknownError, None, "outcome_unknown")

    assert client.lookup(sent.request).ran is not False
    assert (client.add(key, 1, idempotency_key=key).result, client.get(key)) == (1, b"1")
    later = client.transfer(*accounts, 2, id=fresh("later"))
    assert client.account(accounts[0]).balance == 98
    assert take(stream, 1)[0].ref == later.ref


def test_closing_or_cancelling_ends_a_wait_and_leaves_a_write_unknown(lab, client):
    async def attempt():
        closing = connect_async(lab)
        calls = closing.put(fresh("key"), ""), closing.get("key"), closing.put(fresh("key"), "")
        write, read, cancelled = tasks = [asyncio.create_task(call) for call in calls]
        await asyncio.sleep(0)
        cancelled.cancel()
        closing.close()
        closing.close()
        await asyncio.wait(tasks, timeout=PATIENCE / 2)
        assert cancelled.cancelled()
        assert (type(write.exception()), write.exception().ran) == (quorate.OutcomeUnknownError, None)
        assert (type(read.exception()), read.exception().ran) == (quorate.ClosedError, False)
        with pytest.raises(quorate.ClosedError):
            await closing.put("key", "")

    with outage(lab):
        asyncio.run(attempt())


def test_ctrl_c_ends_a_wait_and_the_client_goes_on(lab, client):
    text = """
        import signal, sys, threading, time

        # A test that runs in the background inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def announce():
            while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "blocking":
                time.sleep(0.01)
            print("waiting")

        threading.Thread(target=announce).start()
        try:
            client.put("interrupted", "")
        except KeyboardInterrupt:
            print("interrupted")
        print(client.add("after the interrupt", 1).result)
    """
    with ExitStack() as stack:
        with outage(lab):
            process = stack.enter_context(started(*script(lab, text)))
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
        assert process.communicate(timeout=PATIENCE) == ("1\n", "")


def test_the_child_of_a_fork_needs_its_own_client(shared):
    text = f"""
        import os, sys

        key, stream = {fresh("forked")!r}, client.follow_events()
        text = client.add(key, 1, receipt=True).receipt.text
        if os.fork() == 0:
            for call in (lambda: client.add(key, 100), lambda: next(stream)):
                try:
                    call()
                except ClosedError as error:
                    print(error.code, error.ran)
            print(client.cluster.verify_receipt(text).operations[0].value)
            client.close()
            print(Client(*files, timeout={PATIENCE}).add(key, 1).result)
            sys.exit()
        print(os.wait()[1], client.add(key, 1).result)
    """
    assert succeeds(run(*script(shared, text))).splitlines() == ["forked False", "forked False", "b'1'", "2", "0 3"]


def test_a_program_ends_cleanly_while_a_thread_waits(shared):
    text = """
        import threading

        threading.Thread(target=list, args=[client.follow_events(2**40)], daemon=True).start()
        client.party()
    """
    done = run(*script(shared, text))
    assert (done.returncode, done.stderr) == (0, "")
