import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harbor.constants import MAIN_SERVICE_NAME as MAIN
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.definition import (
    COMPOSE_FILE_NAME,
    DOCKERFILE_NAME,
    require_agent_environment_definition,
    should_use_prebuilt_docker_image,
)
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkPolicy
from harbor.utils.path_filter import filter_paths_by_patterns
from pydantic import Field, field_validator

from .. import EntombError, Mount, Network, Request, Sandbox, SupervisorError, compose
from .._waiting import outlast
from . import _transfers
from ._commands import Commands
from ._log_copies import LogCopies
from ._rules import rules_for
from ._run import Run, current_run

_LOG_FOLDERS = {"AGENT_LOGS": "/logs/agent", "VERIFIER_LOGS": "/logs/verifier", "ARTIFACTS": "/logs/artifacts"}


class EntombOptions(EnvironmentOptions):
    state: Path | None = Field(None, description="Entomb's state folder, which holds the images.")
    allow: tuple[str, ...] = Field((), description="Further network rules for builds and public phases.")

    @field_validator("allow", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return [rule.strip() for rule in value.split(",") if rule.strip()] if isinstance(value, str) else value


class EntombEnvironment(BaseEnvironment):
    """Runs a task that was written for Harbor's Docker environment, with each service in an open sandbox."""

    options_model = EntombOptions
    options: EntombOptions

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._commands = Commands()
        self._log_copies = LogCopies()
        self._run: Run | None = None
        self._stack = compose.Stack()
        self._online: list[str] = []  # The services that the network policy governs. The rest have no internet.

    @staticmethod
    def type() -> str:
        return "entomb"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv6_addresses=True,
            dynamic_network_policy=True,
            docker_compose=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True, fractional_cpus=True)

    def _validate_definition(self) -> None:
        require_agent_environment_definition(
            self.environment_dir,
            docker_image=self.task_env_config.docker_image,
            extra_docker_compose_paths=self.extra_docker_compose_paths,
        )

    async def start(self, force_build: bool) -> None:
        for policy in self._phase_network_policies:  # So that a refusal comes before the agent has done its work.
            rules_for(policy, self.options.allow)
        services = {name: self._adapted(name, service) for name, service in self._load(force_build).items()}
        self._online = [name for name, service in services.items() if service.allow]
        self._run = await current_run(self.options.state)
        self._stack = await self._run.up(self.environment_dir, services)
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        run, self._run = self._run, None
        try:
            async with self._stack:
                await self._fetch_late_logs()
                await self._rescue_verifiers_logs()
        finally:
            if run:
                await run.release(self.environment_dir, delete)

    async def _rescue_verifiers_logs(self) -> None:
        """Harbor fetches none once the verifier's command has failed. A reward among them could be the agent's."""
        if (keeper := self._stack.keepers.get(MAIN)) is None or keeper.result:
            return
        with suppress(SupervisorError):
            if (await self._files_of(MAIN).close()).verdict in ("disk_limit", "lost"):
                folder, on_host = _LOG_FOLDERS["VERIFIER_LOGS"], self.trial_paths.verifier_dir
                await _transfers.download_folder(keeper, folder, on_host, lambda path: not path.startswith("reward."))

    async def stop_service(self, service: str) -> None:
        if box := self._stack.sandboxes.get(service):
            await box.close()

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        network = Network(rules_for(network_policy, self.options.allow))
        for name, box in self._stack.sandboxes.items():
            if name in self._online and box.result is None:
                await box.set_network(network)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        request = Request(
            ["bash", "-c", command],
            cwd=cwd or self.task_env_config.workdir or None,
            env=self._merge_env(env),
            user=_as_text(self._resolve_user(user)),
        )
        return await self._commands.run(self._box(MAIN), request, timeout_sec, self._output_callback())

    async def service_exec(
        self,
        command: str,
        *,
        service: str | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        if self.is_main_service(service):
            return await self.exec(command, cwd, env, timeout_sec, user)
        request = Request(["sh", "-c", command], cwd=cwd or None, env=env, user=_as_text(user))
        return await self._commands.run(self._box(service), request, timeout_sec, self._output_callback())

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await _transfers.upload_file(self._box(MAIN), Path(source_path), target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        unchanged = self._log_copies.take_unchanged(target_dir, Path(source_dir))
        await _transfers.upload(self._box(MAIN), Path(source_dir), target_dir, leave_out=unchanged)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self.service_download_file(source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self.service_download_dir(source_dir, target_dir)

    async def service_download_file(
        self, source_path: str, target_path: Path | str, *, service: str | None = None
    ) -> None:
        await _transfers.download_file(self._files_of(service), source_path, Path(target_path))

    async def service_download_dir(
        self, source_dir: str, target_dir: Path | str, *, service: str | None = None
    ) -> None:
        await self._download_folder(service, source_dir, Path(target_dir))

    async def download_dir_filtered(
        self,
        *,
        source_dir: str,
        target_dir: Path | str,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        protect: Sequence[str] | None = None,
    ) -> None:
        """Harbor's own would pack an archive within the sandbox, and so within its storage limit."""

        def is_wanted(path: str) -> bool:
            return path in (protect or ()) or bool(filter_paths_by_patterns([path], include=include, exclude=exclude))

        await self._download_folder(MAIN, source_dir, Path(target_dir), is_wanted)

    async def _download_folder(
        self, service: str | None, source: str, target: Path, wanted: _transfers.Wanted | None = None
    ) -> None:
        if not self.is_main_service(service) or source not in self._mount_targets(writable_only=True):
            await _transfers.download_folder(self._files_of(service), source, target, wanted)
        elif source == _LOG_FOLDERS["VERIFIER_LOGS"]:  # This ends a trial or a step.
            await self._fetch_logs(source, target, wanted)
            await self._fetch_late_logs()
        else:
            with self._log_copies.noting(source, target, wanted):
                await self._fetch_logs(source, target, wanted)

    async def _fetch_logs(self, folder: str, target: Path, wanted: _transfers.Wanted | None) -> None:
        main, keeper = self._files_of(MAIN), self._stack.keepers.get(MAIN)
        try:
            await _transfers.download_folder(main, folder, target, wanted)
        except RuntimeError:
            if not (keeper and await _has_ended(main)):
                raise
            await _transfers.download_folder(keeper, folder, target, wanted)

    async def _fetch_late_logs(self) -> None:
        for early in self._log_copies.take_early():
            if wanted := early.to_fetch_again():
                fetching = asyncio.create_task(self._fetch_logs(early.folder, early.copy, wanted))
                try:
                    await outlast(fetching)  # A cancellation must not cut a whole log short.
                    fetching.result()
                except RuntimeError as error:
                    self.logger.warning("%s may lack its latest lines: %s", early.copy, error)

    def _files_of(self, service: str | None) -> Sandbox:
        return self._stack.files_of(service or MAIN) or self._box(service)

    def _box(self, service: str | None) -> Sandbox:
        if not self._stack.is_running(service or MAIN):
            raise RuntimeError(f"the service {service or MAIN!r} is not running")
        return self._stack.sandboxes[service or MAIN]

    def _load(self, force_build: bool) -> dict[str, compose.Service]:
        """Harbor's own service `main`, with the task's compose file and then the operator's merged over it."""
        folder = self.environment_dir.absolute()
        image, cpus, memory = self.task_env_config.docker_image, self._effective_cpus, self._effective_memory_mb
        variables = self._startup_env() | {"CONTEXT_DIR": str(folder), "MAIN_IMAGE_NAME": "harbor-main"}
        variables = {"CPUS": "0", "MEMORY": "0"} | variables  # A migrated task names these even if it has no limits.
        main: dict[str, object] = {"command": ["sh", "-c", "sleep infinity"]}
        if image and should_use_prebuilt_docker_image(folder, docker_image=image, force_build=force_build):
            variables["PREBUILT_IMAGE_NAME"], main["image"] = image, "${PREBUILT_IMAGE_NAME}"
        elif (folder / DOCKERFILE_NAME).exists():
            main["build"] = "."
        if cpus:
            variables["CPUS"] = main["cpus"] = str(cpus)
        if memory:
            variables["MEMORY"] = main["mem_limit"] = f"{memory}M"
        files = [file for file in [folder / COMPOSE_FILE_NAME] if file.exists()] + self.extra_docker_compose_paths
        if files:  # These can mount the log folders again, by Harbor's variables. In Entomb they are volumes.
            main["volumes"] = [f"harbor-{name}:{path}" for name, path in _LOG_FOLDERS.items()]
            variables |= {f"HOST_{name}_PATH": f"harbor-{name}" for name in _LOG_FOLDERS}
            variables |= {f"ENV_{name}_PATH": path for name, path in _LOG_FOLDERS.items()}
        base = {"services": {MAIN: main}}
        root = _task_folder(folder)
        return compose.load(base, *files, variables=variables, folder=folder, root=root, copy_binds=True)

    def _adapted(self, name: str, service: compose.Service) -> compose.Service:
        service = replace(service, keeps_files=True)  # Harbor collects artifacts from stopped services too.
        if service.allow:
            service = replace(service, allow=tuple(rules_for(self.network_policy, self.options.allow)))
        if service.build and service.build.allow:
            service = replace(service, build=replace(service.build, allow=("public", *self.options.allow)))
        if name != MAIN:
            return service
        storage = self._effective_storage_mb
        logs = tuple(self._mount_targets(writable_only=True))
        return replace(
            service,
            environment={**service.environment, **self._startup_env()},
            limits=replace(service.limits, disk=storage << 20 if storage else None),
            mounts=(*service.mounts, *self._operators_mounts()),
            open_folders=logs or tuple(_LOG_FOLDERS.values()),  # Outside a trial, Harbor names none.
            kept=logs if storage else (),
        )

    def _operators_mounts(self) -> list[Mount]:
        for mount in self._host_mounts:
            if mount["type"] != "bind" or not mount.get("read_only"):
                raise ValueError(f"the mount at {mount['target']} is not supported: it must be a read-only bind")
        return [Mount(mount["source"], mount["target"]) for mount in self._host_mounts]


async def _has_ended(box: Sandbox) -> bool:
    try:
        return (await box.run(["sh", "-c", ""], cwd="/", user="0")).verdict in ("refused", "disk_limit", "lost")
    except EntombError:
        return True


def _task_folder(environment: Path) -> Path:
    """Harbor checks a task's other folders for links that lead out of it, but not this one."""
    task = next((folder for folder in environment.parents if (folder / "task.toml").exists()), environment)
    if not environment.resolve().is_relative_to(task.resolve()):
        raise ValueError(f"{str(environment)!r} is a link that leads out of the task; put a copy in its place")
    return task


def _as_text(user: str | int | None) -> str | None:
    return None if user is None else str(user)
