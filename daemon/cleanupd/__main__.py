from cleanupd.cli.main import main

main(prog_name="cleanupd")
