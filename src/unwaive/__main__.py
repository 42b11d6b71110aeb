from unwaive.cli import main

main()
