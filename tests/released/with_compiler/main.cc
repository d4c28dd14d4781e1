#include <cstdio>

int Launch();

int main() { std::printf("the answer is %d\n", Launch()); }
