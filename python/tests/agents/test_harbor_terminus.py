from pathlib import PurePosixPath

from harbor_support import make_task, started, store_base_image

from support import asynchronous


@asynchronous
async def test_terminus_keeps_a_terminal_from_command_to_command(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Otherwise importing it fetches a list of prices.
    from harbor.agents.terminus_2.tmux_session import TmuxSession

    store_base_image("tmux")
    async with started(make_task(dockerfile="FROM base\nWORKDIR /app")) as box:
        session = TmuxSession("main", box, PurePosixPath("/logs/agent/pane"), None, None, user="agent")
        await session.start()
        await session.send_keys(["word=$(id -un)-$PWD", "Enter"])
        await session.send_keys(["echo $word-$(tty)", "Enter"], block=True, max_timeout_sec=60)
        assert "agent-/app-/dev/pts/" in await session.capture_pane()
