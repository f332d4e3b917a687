from rankwatch_server.cli import main

main()
