from eigenshot.cli.app import main

main()
