from linserve.cli import run

run()
