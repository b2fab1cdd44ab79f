from pathlib import Path

# viser stores depths up to about 160 units, so a unit is 10 m.
SCALE = 0.1


def view(
    load_config: Path, scenario: Path | None = None, data: Path | None = None, host: str = "127.0.0.1", port: int = 7007
) -> None:
    """Look around a street in a browser, until Ctrl-C.

    Args:
        load_config: A run's config.yml, or a packed street.
        scenario: A YAML file of changes to its traffic.
        data: Where the scene is now, if it has moved.
        host: The address to listen on. The viewer has no password.
        port: The first port to try.
    """
    import threading
    from contextlib import suppress

    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.viewer.server import serve
    from hgs_nerfstudio.viewer.tab import Showing

    server = serve(Showing(Run(load_config, data).with_scenario(scenario or ()).street, SCALE), host, port)
    say(f"The viewer is at http://{host}:{server.get_port()}")
    with suppress(KeyboardInterrupt):
        threading.Event().wait()
