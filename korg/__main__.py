from korg.cli.main import main

main()
