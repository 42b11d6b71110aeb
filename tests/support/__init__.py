"""What the tests share: throwaway projects, stand-in servers and a quick way to start pytest."""
