from linserve.cli import main

main(prog_name="linserve")
